// IDX: two zero bytes, a byte for the element type and one for the rank, then each extent in four
// bytes, then the elements. All is big-endian.
#include <optional>
#include <string>

#include "weft/library/io.h"
#include "weft/library/io/input_file.h"

namespace weft::io {
namespace {

std::optional<DType> dtype_with_code(char code) {
  constexpr std::pair<char, DType> kCodes[] = {{0x08, u8},  {0x09, i8},  {0x0B, i16},
                                               {0x0C, i32}, {0x0D, f32}, {0x0E, f64}};
  for (const auto& [known, dtype] : kCodes) {
    if (known == code) return dtype;
  }
  return std::nullopt;
}

}  // namespace

Array load_idx(const Path& path, Location location) {
  const detail::CallSite site("load_idx", location);
  InputFile file(path.text(), InputFile::Gzip::kDetect);
  const std::string magic = file.read_up_to(4);
  if (magic.empty()) file.fail("the file is empty");
  if (magic.size() < 4) file.fail("the file is truncated: it ends inside the header");
  const std::optional<DType> dtype = dtype_with_code(magic[2]);
  if (magic[0] != 0 || magic[1] != 0 || !dtype) file.fail_as_foreign("an IDX file", magic);

  ir::Type type{*dtype, {}};
  for (int axis = 0; axis < static_cast<unsigned char>(magic[3]); ++axis) {
    const std::uint64_t extent = file.read_integer(4, std::endian::big, "an extent in the header");
    type.shape.push_back(static_cast<std::int64_t>(extent));
  }
  Array array = file.read_array(type, std::endian::big, "the data");
  file.expect_end();
  return array;
}

}  // namespace weft::io
