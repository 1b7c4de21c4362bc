#include "weft/ir/dtype.h"

#include <ostream>

namespace weft {

std::string_view format_as(DType dtype) {
  static constexpr std::string_view kNames[] = {"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                                                "u32",  "u64", "f16", "bf16", "f32", "f64"};
  return kNames[static_cast<int>(dtype)];
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << format_as(dtype); }

}  // namespace weft
