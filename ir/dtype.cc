#include "weft/ir/dtype.h"

#include <algorithm>
#include <ostream>

namespace weft {

static_assert(std::ranges::all_of(detail::kDTypeTable,
                                  [](const detail::DTypeTraits& row) {
                                    return &detail::traits_of(row.dtype) == &row;
                                  }),
              "each row must be at its dtype's number");

std::string_view format_as(DType dtype) { return detail::traits_of(dtype).name; }

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << format_as(dtype); }

}  // namespace weft
