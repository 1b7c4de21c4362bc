#include "weft/library/io/safetensors.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>
#include <tuple>

#include <fmt/format.h>

#include "weft/base/lists.h"
#include "weft/core/placement.h"
#include "weft/library/io/write_arrays.h"

namespace weft::io {
namespace {

constexpr std::string_view kMetadataKey = "__metadata__";
/// The format's own limit.
constexpr std::uint64_t kLongestHeader = 100'000'000;
/// The format's names, in the order of `DType`. It lacks the last, which only Weft reads.
constexpr std::string_view kDTypeNames[] = {"BOOL", "I8",  "I16", "I32", "I64",
                                            "U8",   "U16", "U32", "U64", "F16",
                                            "BF16", "F32", "F64", "C64", "C128"};
static_assert(std::ssize(kDTypeNames) == weft::detail::kDTypeCount);

using Entry = SafetensorsReader::Entry;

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
  if (is_nested_too_deeply(text)) file.fail("the header is nested more than {} deep", kDeepestJson);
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
std::vector<Entry> parse_entries(const InputFile& file, const Json& header) {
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

/// The header, padded so that the data is aligned, behind its length.
std::string preamble(const Path& path, const Json& header) {
  std::optional<std::string> json = text_of(header);
  if (!json) detail::fail("{}: a key in the tree is not valid UTF-8", path.text());
  std::string text = std::move(*json);
  text.append(-text.size() % 8, ' ');
  const std::uint64_t length = text.size();
  if (length > kLongestHeader) {
    detail::fail(
        "{}: the names of the arrays and the other members take {} bytes, but the most is {}: keep "
        "large data in a few Arrays",
        path.text(), length, kLongestHeader);
  }
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace

Metadata parse_metadata(const Json& header, std::string_view key) {
  Metadata metadata;
  const auto fields = header.find(key);
  if (fields == header.end() || !fields->is_object()) return metadata;
  for (const auto& [name, value] : fields->get_ref<const Json::object_t&>()) {
    if (value.is_string()) metadata.emplace(name, value);
  }
  return metadata;
}

void write_safetensors(const Path& path, const std::vector<std::string>& names,
                       const std::vector<Array>& leaves, const Metadata& metadata) {
  if (std::ranges::count(names, kMetadataKey) > 0) {
    detail::fail("{}: safetensors reserves the name {:?}", path.text(), kMetadataKey);
  }
  // With the widest elements first every array is aligned, for readers that map the file.
  std::vector<std::size_t> order(leaves.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](auto i) { return std::pair(-itemsize(leaves[i].dtype()), i); });

  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  std::int64_t position = 0;
  for (const std::size_t i : order) {
    const ir::Type& type = leaves[i].type();
    header[names[i]] = {{"dtype", kDTypeNames[static_cast<int>(type.dtype)]},
                        {"shape", std::vector(type.shape.begin(), type.shape.end())},
                        {"data_offsets", {position, position + type.bytes()}}};
    position += type.bytes();
  }
  write_arrays(path.text(), preamble(path, header), detail::picked(leaves, order));
}

SafetensorsReader::SafetensorsReader(const Path& path) : file_(path.text()) {
  const std::optional<std::int64_t> size = file_.remaining();
  const Json header = read_header(file_);
  entries_ = parse_entries(file_, header);
  metadata_ = parse_metadata(header, kMetadataKey);
  if (size) {
    data_start_ = *size - *file_.remaining();
    check_size(*file_.remaining());
    return;
  }
  for (const Entry& entry : entries_) {
    piped_[entry.name] =
        file_.read_array(entry.type, std::endian::little, fmt::format("{:?}", entry.name));
  }
  file_.expect_end();
}

void SafetensorsReader::check_size(std::int64_t data_bytes) const {
  for (const auto& [name, type, begin, end] : entries_) {
    if (end <= data_bytes) continue;
    file_.fail_as_truncated(fmt::format("{:?} ({})", name, type), end - begin, data_bytes - begin);
  }
  if (data_bytes > (entries_.empty() ? 0 : entries_.back().end)) file_.fail_as_too_long();
}

Array SafetensorsReader::read(const Entry& entry, const Destination& destination) const {
  if (piped_.empty())
    return read_blocks({file_, data_start_ + entry.begin, entry.type}, destination);
  const Array whole = piped_.at(entry.name).astype(destination.dtype);
  return destination.sharding ? device_put(whole, *destination.sharding) : whole;
}

}  // namespace weft::io
