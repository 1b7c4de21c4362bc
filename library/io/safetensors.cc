// Safetensors: the header's length in eight bytes, the header, then the arrays with no gaps. The
// header is JSON: {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ...}
#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>
#include <tuple>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "weft/library/io.h"
#include "weft/library/io/input_file.h"
#include "weft/library/io/output_file.h"

namespace weft::io {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";
/// The format's own limit.
constexpr std::uint64_t kLongestHeader = 100'000'000;
/// The format needs three levels. Each costs the JSON parser far more than its one byte.
constexpr int kDeepestHeader = 256;
/// The format's names, in the order of `DType`.
constexpr std::string_view kDTypeNames[] = {"BOOL", "I8",  "I16", "I32",  "I64", "U8", "U16",
                                            "U32",  "U64", "F16", "BF16", "F32", "F64"};

struct Entry {
  std::string name;
  ir::Type type;
  std::int64_t begin;
  std::int64_t end;
};

bool is_nested_too_deeply(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size() && depth <= kDeepestHeader; ++i) {
    const char c = json[i];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++i;
    if (!in_string && (c == '[' || c == '{')) ++depth;
    if (!in_string && (c == ']' || c == '}')) --depth;
  }
  return depth > kDeepestHeader;
}

Json read_header(InputFile& file) {
  const std::string start = file.read_up_to(8);
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), start.size());
  if (length > kLongestHeader && file.read_up_to(2) == "{\"") {
    file.fail("the header has {} bytes, but the most is {}", length, kLongestHeader);
  }
  if (start.empty() || length > kLongestHeader) file.fail_as_foreign("a safetensors file", start);
  if (start.size() < 8) file.fail("the file is truncated: it ends before the header");
  const std::string text = file.read_text(static_cast<std::int64_t>(length), "the header");
  if (is_nested_too_deeply(text))
    file.fail("the header is nested more than {} deep", kDeepestHeader);
  Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) file.fail("this is not a safetensors file: its header is not JSON");
  return header;
}

Entry parse_entry(const InputFile& file, const std::string& name, const Json& fields) {
  const auto fail_on = [&](const char* key) {
    file.fail("the header is damaged: {:?} has no valid {}", name, key);
  };
  const auto integers = [&](const char* key) {
    const auto list = fields.find(key);
    if (list == fields.end() || !list->is_array() ||
        !std::ranges::all_of(*list, &Json::is_number_unsigned)) {
      fail_on(key);
    }
    return Dims(list->get<std::vector<std::uint64_t>>());
  };
  const auto dtype = fields.find("dtype");
  if (dtype == fields.end() || !dtype->is_string()) fail_on("dtype");
  const auto& dtype_name = dtype->get_ref<const std::string&>();
  const auto* known = std::ranges::find(kDTypeNames, dtype_name);
  if (known == std::end(kDTypeNames)) {
    file.fail("{:?} has the dtype {:?}, which Weft lacks", name, dtype_name);
  }
  const ir::Type type{static_cast<DType>(known - std::begin(kDTypeNames)), integers("shape")};
  const Dims offsets = integers("data_offsets");
  if (offsets.size() != 2) fail_on("data_offsets");
  return {name, type, offsets[0], offsets[1]};
}

/// The file's arrays in the order of their data.
std::vector<Entry> read_entries(InputFile& file) {
  const Json header = read_header(file);
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.get_ref<const Json::object_t&>()) {
    if (name != kMetadataKey) entries.push_back(parse_entry(file, name, fields));
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::tie(entry.begin, entry.end); });
  std::int64_t position = 0;
  for (const auto& [name, type, begin, end] : entries) {
    if (begin != position || end < begin || end - begin != file.checked_bytes(type)) {
      file.fail("the header is damaged: {:?} is {} and should begin at byte {}, but spans {} to {}",
                name, type, position, begin, end);
    }
    position = end;
  }
  return entries;
}

std::map<std::string, Array> read_arrays(InputFile& file, const std::vector<Entry>& entries) {
  std::map<std::string, Array> arrays;
  for (const Entry& entry : entries) {
    arrays[entry.name] =
        file.read_array(entry.type, std::endian::little, fmt::format("{:?}", entry.name));
  }
  file.expect_end();
  return arrays;
}

/// The position of each name among the leaves.
std::map<std::string_view, std::size_t> index_names(const Path& path,
                                                    const std::vector<std::string>& names) {
  std::map<std::string_view, std::size_t> positions;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!positions.emplace(names[i], i).second) {
      detail::fail("{}: two arrays of the tree are named {:?}; rename a key", path.text(),
                   names[i]);
    }
  }
  return positions;
}

bool fits(const ir::Type& stored, const Array& like) {
  if (detail::is_absent(like)) return true;
  return like.is_weak() ? stored.shape == like.shape() : stored == like.type();
}

void check_match(const InputFile& file, const std::vector<Entry>& entries,
                 std::map<std::string_view, std::size_t> wanted, const std::vector<Array>& like) {
  const Entry* unwanted = nullptr;
  for (const Entry& entry : entries) {
    const auto match = wanted.extract(entry.name);
    if (!match) {
      unwanted = &entry;
    } else if (const Array& leaf = like[match.mapped()]; !fits(entry.type, leaf)) {
      file.fail("{:?} is {} in the file but {} in the tree", entry.name, entry.type, leaf.type());
    }
  }
  if (!wanted.empty()) {
    file.fail("the file has no array {:?}{}", wanted.begin()->first,
              unwanted ? fmt::format(", but it has {:?}", unwanted->name) : "");
  }
  if (unwanted) {
    file.fail("the tree has no place for the array {:?}; load(path) gives all arrays by name",
              unwanted->name);
  }
}

/// The header, padded so that the data is aligned, behind its length.
std::string preamble(const Path& path, const Json& header) {
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    detail::fail("{}: a key in the tree is not valid UTF-8", path.text());
  }
  text.append(-text.size() % 8, ' ');
  const std::uint64_t length = text.size();
  if (length > kLongestHeader) detail::fail("{}: too many arrays for one file", path.text());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

void write_file(const Path& path, const std::vector<std::string>& names,
                const std::vector<Array>& leaves) {
  if (index_names(path, names).contains(kMetadataKey)) {
    detail::fail("{}: safetensors reserves the name {:?}", path.text(), kMetadataKey);
  }
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (detail::is_absent(leaves[i])) {
      detail::fail("{}: {:?} has no value: it was never assigned, or it was moved from",
                   path.text(), names[i]);
    }
  }
  // With the widest elements first every array is aligned, for readers that map the file.
  std::vector<std::size_t> order(leaves.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](auto i) { return std::pair(-itemsize(leaves[i].dtype()), i); });

  Json header = Json::object();
  std::int64_t position = 0;
  for (const std::size_t i : order) {
    const ir::Type& type = leaves[i].type();
    header[names[i]] = {{"dtype", kDTypeNames[static_cast<int>(type.dtype)]},
                        {"shape", std::vector(type.shape.begin(), type.shape.end())},
                        {"data_offsets", {position, position + type.bytes()}}};
    position += type.bytes();
  }
  OutputFile file(path.text());
  file.write(preamble(path, header));
  for (const std::size_t i : order) file.write_elements(leaves[i]);
  file.commit();
}

std::vector<Array> read_like(const Path& path, const std::vector<std::string>& names,
                             const std::vector<Array>& like) {
  InputFile file(path.text());
  const std::vector<Entry> entries = read_entries(file);
  check_match(file, entries, index_names(path, names), like);
  const std::map<std::string, Array> arrays = read_arrays(file, entries);
  std::vector<Array> leaves;
  leaves.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Array& leaf = arrays.at(names[i]);
    // The file does not record weakness. It is kept where the dtype shows no sign of its loss.
    const bool weak = !detail::is_absent(like[i]) && like[i].is_weak();
    leaves.push_back(detail::with_weakness(leaf, weak && like[i].dtype() == leaf.dtype()));
  }
  return leaves;
}

}  // namespace

std::map<std::string, Array> load(const Path& path, Location location) {
  const detail::CallSite site("load", location);
  InputFile file(path.text());
  return read_arrays(file, read_entries(file));
}

}  // namespace weft::io

namespace weft::detail {

void save_leaves(const io::Path& path, const std::vector<std::string>& names,
                 const std::vector<Array>& leaves) {
  io::write_file(path, names, leaves);
}

std::vector<Array> load_leaves(const io::Path& path, const std::vector<std::string>& names,
                               const std::vector<Array>& like) {
  return io::read_like(path, names, like);
}

}  // namespace weft::detail
