#include "weft/library/io/npz.h"

#include <cstddef>
#include <memory>
#include <string_view>

#include "weft/library/io.h"
#include "weft/library/io/npy.h"
#include "weft/library/io/zip_reader.h"
#include "weft/library/io/zip_writer.h"

namespace weft::io {
namespace {

constexpr std::string_view kExtension = ".npy";

/// What zip programs add to the files that they are given.
bool is_incidental(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/");
}

/// An archive that could not be read again is not written.
void check_inflated_size(const Path& path, const std::vector<Array>& arrays) {
  std::int64_t bytes = 0;
  for (const Array& array : arrays) {
    bytes += std::ssize(npy_preamble(array.type())) + array.type().bytes();
    if (bytes <= kMaxInflatedBytes) continue;
    detail::fail("{}: a compressed archive may hold at most {} bytes; save it without compression",
                 path.text(), kMaxInflatedBytes);
  }
}

}  // namespace

void write_npz(const Path& path, const std::vector<std::string>& names,
               const std::vector<Array>& arrays, bool is_compressed) {
  if (is_compressed) check_inflated_size(path, arrays);
  zip::Writer archive(path.text(), is_compressed);
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const ir::Type& type = arrays[i].type();
    const std::shared_ptr<const void> elements = detail::host_data(arrays[i]);
    const std::string_view data(static_cast<const char*>(elements.get()), type.bytes());
    archive.add(names[i] + std::string(kExtension), {npy_preamble(type), data});
  }
  archive.commit();
}

std::map<std::string, Array> load_npz(const Path& path, Location location) {
  const detail::CallSite site("load_npz", location);
  const zip::Reader archive(path.text());
  std::map<std::string, Array> arrays;
  for (const zip::Member& member : archive.members()) {
    std::string_view name = member.name;
    if (is_incidental(name)) continue;
    if (name.ends_with("/data.pkl")) {
      archive.file().fail("this is a PyTorch checkpoint; convert it to safetensors");
    }
    if (name.ends_with(kExtension)) name.remove_suffix(kExtension.size());
    const std::unique_ptr<Input> contents = archive.open(member);
    // As in NumPy, a member that was appended replaces an earlier one of its name.
    arrays[std::string(name)] = read_npy(*contents);
    contents->expect_end();
  }
  return arrays;
}

}  // namespace weft::io
