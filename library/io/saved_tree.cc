// A file of format 1 has arrays alone. One of format 2 also has JSON in the metadata "weft":
//
//   {"format": 2, "members": {"step": 1200, "layers.0.name": "in"}, "layout": {"layers": [1]}}
//
// The layout is what `like` has to supply: the sizes, keys, alternatives and sharing of the
// containers that are not saved whole. It is there to be checked. A tree whose arrays' names tell
// all about it is written in format 1.
#include "weft/library/io/saved_tree.h"

#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/library/io.h"
#include "weft/library/io/json.h"
#include "weft/library/io/matching.h"
#include "weft/library/io/npz.h"
#include "weft/library/io/weights.h"

namespace weft::detail {
namespace {

using io::InputFile, io::Json, io::Weights;
using Names = std::vector<std::string>;

constexpr char kMetadataKey[] = "weft";
constexpr int kFormat = 2;

void check_distinct(const io::Path& path, const char* what, const Names& names) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (seen.insert(name).second) continue;
    fail("{}: two {} of the tree are named {:?}; rename a key", path.text(), what, name);
  }
}

/// Release 1 kept of a name only the last run of ASCII in the compiler's spelling: "größe" is "e".
std::string_view ascii_name(const MemberName& name) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  const std::string_view text =
      name.expression.substr(0, name.expression.find_last_of(kLetters) + 1);
  return text.substr(text.find_last_not_of(kLetters) + 1);
}

bool has_exactly(const Weights& weights, const Names& names) {
  std::multiset<std::string_view> stored;
  for (const Weights::Entry* entry : weights.entries()) stored.insert(entry->name);
  return stored == std::multiset<std::string_view>(names.begin(), names.end());
}

Names renamed(const Names& paths, const io::LoadOptions& options) {
  if (!options.rename) return paths;
  const UserCode user_code;
  return each(paths, options.rename);
}

void check_assigned(const io::Path& path, const Names& names, const std::vector<Array>& leaves) {
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (!is_absent(leaves[i])) continue;
    fail("{}: {:?} has no value: it was never assigned, or it was moved from", path.text(),
         names[i]);
  }
}

/// The file does not record weakness. It is kept where the dtype shows no sign of its loss.
Array with_weakness_of(const Array& like, const Array& loaded) {
  return with_weakness(loaded,
                       !is_absent(like) && like.is_weak() && like.dtype() == loaded.dtype());
}

/// What a file has besides its arrays. Both are objects, by path.
struct Extras {
  Json members = Json::object();
  Json layout = Json::object();
};

std::string to_metadata(const io::Path& path, const Extras& extras) {
  std::optional<std::string> text =
      io::text_of({{"format", kFormat}, {"members", extras.members}, {"layout", extras.layout}});
  if (!text) fail("{}: a key in the tree is not valid UTF-8", path.text());
  if (io::is_nested_too_deeply(*text)) {
    fail("{}: a member of the tree is nested more than {} deep", path.text(), io::kDeepestJson);
  }
  return std::move(*text);
}

Extras from_metadata(const InputFile& file, const std::string& text) {
  if (io::is_nested_too_deeply(text)) {
    file.fail("the members are nested more than {} deep", io::kDeepestJson);
  }
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  const bool has_format = json.contains("format") && json["format"].is_number_unsigned();
  if (has_format && json["format"] > kFormat) {
    file.fail("the file has format {}, which needs a newer Weft", json["format"].dump());
  }
  if (!has_format || !json["members"].is_object() || !json["layout"].is_object()) {
    file.fail("the header is damaged: the metadata {:?} is not valid", kMetadataKey);
  }
  return {std::move(json["members"]), std::move(json["layout"])};
}

void check_layout(const InputFile& file, const Json& saved, const Json& wanted) {
  for (const auto& [path, layout] : wanted.items()) {
    if (!saved.contains(path) || saved[path] == layout) continue;
    file.fail("{} has another size, key, alternative or pointer in the file than in the tree",
              path.empty() ? "the outermost container" : fmt::format("{:?}", path));
  }
}

/// A tree may have gained members or lost some. With both, one was renamed and would be lost.
void check_none_renamed(const InputFile& file, const Json& saved, const Names& wanted) {
  const std::set<std::string> names(wanted.begin(), wanted.end());
  const auto missing =
      std::ranges::find_if(names, [&](const std::string& name) { return !saved.contains(name); });
  if (missing == names.end()) return;
  for (const auto& [name, value] : saved.get_ref<const Json::object_t&>()) {
    if (!names.contains(name))
      file.fail("the file has no member {:?}, but it has {:?}", *missing, name);
  }
}

}  // namespace

struct TreeContents::State {
  /// Whether the tree's type has more to it than arrays and their names.
  bool has_values;
  /// These two gather the names of the leaves, as they are and as release 1 wrote them.
  PathCollector names, ascii_names;
  std::vector<Array> leaves;
  Names member_paths;
  Extras extras;

  // For a load.
  std::string file_name, context;
  std::size_t next_leaf = 0, next_member = 0;

  bool needs_extras() const { return has_values || !member_paths.empty(); }

  void check_names(const io::Path& path) const {
    check_distinct(path, "arrays", names.paths);
    check_distinct(path, "members", member_paths);
  }
};

TreeContents::TreeContents(HasValues has_values) : state_(std::make_unique<State>()) {
  state_->has_values = has_values.value;
}

TreeContents::~TreeContents() = default;

void TreeContents::save(const io::Path& path) const {
  state_->check_names(path);
  check_assigned(path, state_->names.paths, state_->leaves);
  io::Metadata metadata;
  if (state_->needs_extras()) metadata[kMetadataKey] = to_metadata(path, state_->extras);
  io::write_safetensors(path, state_->names.paths, state_->leaves, metadata);
}

void TreeContents::save_npz(const io::Path& path, const io::NpzOptions& options) const {
  Names names = state_->names.paths;
  if (names == Names{""}) names = {"arr_0"};  // NumPy's name for an array that is given none.
  check_distinct(path, "arrays", names);
  check_assigned(path, names, state_->leaves);
  io::write_npz(path, names, state_->leaves, options.compressed);
}

void TreeContents::load(const io::Path& path, const io::LoadOptions& options) {
  State& state = *state_;
  const Weights weights(path);
  const InputFile& file = weights.file();
  state.check_names(path);
  const auto metadata = weights.metadata().find(kMetadataKey);
  const bool is_format_1 = metadata == weights.metadata().end();
  Extras saved = is_format_1 ? Extras() : from_metadata(file, metadata->second);

  const bool has_ascii_names = is_format_1 && has_exactly(weights, state.ascii_names.paths);
  const Names& paths = has_ascii_names ? state.ascii_names.paths : state.names.paths;
  const std::vector<Weights::Request> requests =
      io::match(weights, {paths, renamed(paths, options), state.leaves}, options);
  // With these options the file may come from a tree of another layout.
  if (state.needs_extras() && !options.rename && !options.ignore_extra) {
    check_layout(file, saved.layout, state.extras.layout);
  }
  if (!saved.members.empty()) state.member_paths = renamed(state.member_paths, options);
  if (!options.ignore_extra) check_none_renamed(file, saved.members, state.member_paths);

  const std::vector<Array> arrays = weights.read(requests);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    state.leaves[i] = with_weakness_of(state.leaves[i], arrays[i]);
  }
  state.extras = std::move(saved);
  state.file_name = file.name();
}

Array TreeContents::next_leaf() { return state_->leaves.at(state_->next_leaf++); }

std::optional<JsonReader> TreeContents::next_member() {
  const std::string& path = state_->member_paths.at(state_->next_member++);
  const auto saved = state_->extras.members.find(path);
  if (saved == state_->extras.members.end()) return std::nullopt;
  state_->context = fmt::format("{}: {:?}", state_->file_name, path);
  return JsonReader(&*saved, state_->context);
}

void TreeContents::enter(MemberName name) {
  state_->names.enter(name);
  state_->ascii_names.enter(ascii_name(name));
}

void TreeContents::enter(std::string_view key) {
  state_->names.enter(key);
  state_->ascii_names.enter(key);
}

void TreeContents::enter(std::int64_t position) { enter(std::to_string(position)); }

void TreeContents::leave() {
  state_->names.leave();
  state_->ascii_names.leave();
}

void TreeContents::leaf(const Array& array) {
  state_->names.leaf(array);
  state_->ascii_names.leaf(array);
  state_->leaves.push_back(array);
}

JsonWriter TreeContents::add_member() {
  Json& member = state_->extras.members[state_->member_paths.emplace_back(state_->names.path())];
  member = nullptr;  // Two members of one name are refused later.
  return JsonWriter(&member);
}

JsonWriter TreeContents::add_to_layout() {
  return JsonWriter(&state_->extras.layout[state_->names.path()]).add_item();
}

}  // namespace weft::detail
