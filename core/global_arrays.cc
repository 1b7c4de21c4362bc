#include "weft/core/placement.h"

namespace weft {

Array Array::local_part(Location /*location*/) const { return *this; }

Array detail::global_leaf(const Array& part, const Sharding& sharding) {
  return put_leaf(part, sharding);
}

}  // namespace weft
