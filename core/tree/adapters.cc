#include "weft/core/tree/adapters.h"

#include <cstring>

#include "weft/base/fail.h"

namespace weft::detail {

void copy_object_bytes(std::string_view bytes, void* object, std::size_t size) {
  if (bytes.size() != size) fail("{} bytes are given for a member of {}", bytes.size(), size);
  std::memcpy(object, bytes.data(), size);
}

}  // namespace weft::detail
