// Several lambdas as one function, for `std::visit`. Internal.
#pragma once

namespace weft::detail {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace weft::detail
