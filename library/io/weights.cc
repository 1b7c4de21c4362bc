#include "weft/library/io/weights.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <system_error>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/core/execute/deferred.h"
#include "weft/library/io.h"

namespace weft::io {
namespace {

namespace fs = std::filesystem;

/// What the Hugging Face hub calls the weights in a model's folder.
constexpr const char* kWholeName = "model.safetensors";
constexpr const char* kIndexName = "model.safetensors.index.json";
constexpr std::int64_t kLongestIndex = 100'000'000;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string file_for(const fs::path& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) return path;
  for (const char* name : {kWholeName, kIndexName}) {
    if (is_there(path / name)) return path / name;
  }
  detail::fail("{}: this is a folder, and it has neither {} nor {}", path.native(), kWholeName,
               kIndexName);
}

Json read_index(InputFile& file) {
  const std::optional<std::int64_t> size = file.remaining();
  if (!size) file.fail("an index must be a file beside its parts, and not a pipe");
  if (*size > kLongestIndex) {
    file.fail("the index has {} bytes, but the most is {}", *size, kLongestIndex);
  }
  const std::string text = file.read_text(*size, "the index");
  if (is_nested_too_deeply(text)) file.fail("the index is nested more than {} deep", kDeepestJson);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    if (text.find('{') == std::string::npos) file.fail_as_foreign("an index", text.substr(0, 8));
    const std::string_view cause = error.what();
    file.fail("the index is not JSON in UTF-8:{}", cause.substr(cause.find(']') + 1));
  }
}

/// This goes by the name alone, because the hub's cache has links to files elsewhere.
bool stays_in_folder(const std::string& name) {
  const fs::path path = name;
  return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

/// The names of the arrays in each part.
using Contents = std::map<std::string, std::set<std::string>>;

Contents contents_of(const InputFile& file, const Json& index) {
  const auto parts = index.find("weight_map");
  if (parts == index.end() || !parts->is_object()) {
    file.fail("this is not the index of safetensors files: it has no \"weight_map\"");
  }
  Contents contents;
  for (const auto& [name, part] : parts->get_ref<const Json::object_t&>()) {
    if (!part.is_string() || !stays_in_folder(part.get<std::string>())) {
      file.fail("the index puts {:?} in {}, which is no name of a file in its folder", name,
                part.dump());
    }
    contents[part.get<std::string>()].insert(name);
  }
  return contents;
}

void check_all_there(const InputFile& index, const fs::path& folder, const Contents& contents) {
  std::vector<std::string> missing;
  for (const auto& [part, names] : contents) {
    if (!is_there(folder / part)) missing.push_back(part);
  }
  if (missing.empty()) return;
  index.fail("the folder lacks {} of the {} parts: {}", missing.size(), contents.size(),
             fmt::format("{}", fmt::join(missing, ", ")));
}

}  // namespace

Weights::Weights(const Path& path) {
  const std::string name = file_for(path.text());
  if (name.ends_with(".json")) {
    index_.emplace(name);
    open_parts();
    return;
  }
  const SafetensorsReader& whole = parts_.emplace_back(name);
  metadata_ = whole.metadata();
  for (const Entry& entry : whole.entries()) add(whole, entry);
}

void Weights::open_parts() {
  const Json index = read_index(*index_);
  metadata_ = parse_metadata(index, "metadata");
  const fs::path folder = fs::path(index_->name()).parent_path();
  Contents contents = contents_of(*index_, index);
  check_all_there(*index_, folder, contents);
  for (auto& [part_name, names] : contents) {
    const SafetensorsReader& part = parts_.emplace_back(folder / part_name);
    for (const Entry& entry : part.entries()) {
      if (names.erase(entry.name) > 0) add(part, entry);
    }
    if (names.empty()) continue;
    index_->fail("the index puts {:?} in {}, which lacks it", *names.begin(), part_name);
  }
}

void Weights::add(const SafetensorsReader& part, const Entry& entry) {
  positions_[entry.name] = entries_.size();
  entries_.push_back(&entry);
  holders_.push_back(&part);
}

std::optional<std::size_t> Weights::find(const std::string& name) const {
  auto found = positions_.find(name);
  // Hugging Face's writers store tied weights once, and note the dropped name in the metadata.
  if (const auto kept = metadata_.find(name);
      found == positions_.end() && kept != metadata_.end()) {
    found = positions_.find(kept->second);
  }
  return found == positions_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Array> Weights::read(const std::vector<Request>& requests) const {
  std::vector<std::vector<std::size_t>> askers(entries_.size());
  for (std::size_t i = 0; i < requests.size(); ++i) askers[requests[i].entry].push_back(i);
  std::vector<Array> arrays(requests.size());
  for (std::size_t entry = 0; entry < entries_.size(); ++entry) {
    for (const std::size_t i : askers[entry]) {
      const Destination& destination = requests[i].destination;
      const std::size_t first = *std::ranges::find_if(
          askers[entry], [&](std::size_t j) { return requests[j].destination == destination; });
      arrays[i] = first < i ? arrays[first] : holders_[entry]->read(*entries_[entry], destination);
    }
  }
  return arrays;
}

std::map<std::string, Array> load(const Path& path, Location location) {
  const detail::CallSite site("load", location);
  const Weights weights(path);
  std::vector<Weights::Request> requests;
  requests.reserve(weights.entries().size());
  for (const Weights::Entry* entry : weights.entries()) {
    requests.push_back({requests.size(), {entry->type.dtype}});
  }
  const std::vector<Array> arrays = weights.read(requests);
  std::map<std::string, Array> by_name;
  for (std::size_t i = 0; i < arrays.size(); ++i) by_name[weights.entries()[i]->name] = arrays[i];
  return by_name;
}

std::map<std::string, Array> load_shapes(const Path& path, Location location) {
  const detail::CallSite site("load_shapes", location);
  const Weights weights(path);
  std::map<std::string, Array> by_name;
  for (const Weights::Entry* entry : weights.entries()) {
    by_name[entry->name] = detail::placeholder(entry->type);
  }
  return by_name;
}

}  // namespace weft::io
