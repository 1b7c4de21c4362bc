// A file of format 1 has arrays alone. One of format 2 also has JSON in the metadata "weft":
//
//   {"format": 2, "members": {"step": 1200, "layers.0.name": "in"}, "layout": {"layers": [1]}}
//
// The layout is what `like` has to supply: the sizes, keys, alternatives and sharing of the
// containers that are not saved whole. It is there to be checked. A tree whose arrays' names tell
// all about it is written in format 1.
#include "weft/library/io/saved_tree.h"

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/library/io/json.h"
#include "weft/library/io/safetensors.h"

namespace weft::detail {
namespace {

using io::InputFile, io::Json, io::SafetensorsReader;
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

bool has_exactly(const SafetensorsReader& reader, const Names& names) {
  std::multiset<std::string_view> stored;
  for (const auto& entry : reader.entries()) stored.insert(entry.name);
  return stored == std::multiset<std::string_view>(names.begin(), names.end());
}

bool fits(const ir::Type& stored, const Array& like) {
  if (is_absent(like)) return true;
  return like.is_weak() ? stored.shape == like.shape() : stored == like.type();
}

void check_arrays(const SafetensorsReader& reader, const Names& names,
                  const std::vector<Array>& like) {
  const InputFile& file = reader.file();
  std::map<std::string_view, const Array*> wanted;
  for (std::size_t i = 0; i < names.size(); ++i) wanted.emplace(names[i], &like[i]);
  const std::string* unwanted = nullptr;
  for (const auto& entry : reader.entries()) {
    const auto match = wanted.extract(entry.name);
    if (!match) {
      unwanted = &entry.name;
    } else if (const Array& leaf = *match.mapped(); !fits(entry.type, leaf)) {
      file.fail("{:?} is {} in the file but {} in the tree", entry.name, entry.type, leaf.type());
    }
  }
  if (!wanted.empty()) {
    file.fail("the file has no array {:?}{}", wanted.begin()->first,
              unwanted ? fmt::format(", but it has {:?}", *unwanted) : "");
  }
  if (unwanted) {
    file.fail("the tree has no place for the array {:?}; load(path) gives all arrays by name",
              *unwanted);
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
void check_none_renamed(const InputFile& file, const Json& saved, const Json& wanted) {
  const auto first_only_in = [](const Json& one, const Json& other) -> const std::string* {
    for (const auto& [path, value] : one.get_ref<const Json::object_t&>()) {
      if (!other.contains(path)) return &path;
    }
    return nullptr;
  };
  const std::string* missing = first_only_in(wanted, saved);
  const std::string* unwanted = first_only_in(saved, wanted);
  if (missing && unwanted) {
    file.fail("the file has no member {:?}, but it has {:?}", *missing, *unwanted);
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
  io::Metadata metadata;
  if (state_->needs_extras()) metadata[kMetadataKey] = to_metadata(path, state_->extras);
  io::write_safetensors(path, state_->names.paths, state_->leaves, metadata);
}

void TreeContents::load(const io::Path& path) {
  State& state = *state_;
  SafetensorsReader reader(path);
  state.check_names(path);
  const auto metadata = reader.metadata().find(kMetadataKey);
  const bool is_format_1 = metadata == reader.metadata().end();
  Extras saved = is_format_1 ? Extras() : from_metadata(reader.file(), metadata->second);

  const bool has_ascii_names = is_format_1 && has_exactly(reader, state.ascii_names.paths);
  const Names& names = has_ascii_names ? state.ascii_names.paths : state.names.paths;
  check_arrays(reader, names, state.leaves);
  if (state.needs_extras()) check_layout(reader.file(), saved.layout, state.extras.layout);
  check_none_renamed(reader.file(), saved.members, state.extras.members);

  std::map<std::string, Sharding> shardings;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const Sharding* sharding = sharding_of(state.leaves[i]))
      shardings.emplace(names[i], *sharding);
  }
  const std::map<std::string, Array> arrays = reader.read_arrays(shardings);
  for (std::size_t i = 0; i < names.size(); ++i) {
    state.leaves[i] = with_weakness_of(state.leaves[i], arrays.at(names[i]));
  }
  state.extras = std::move(saved);
  state.file_name = path.text();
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
