// Checks of values that may be traced. Internal.
#pragma once

#include <functional>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/level.h"

namespace weft::detail {

/// Throws `message` unless all of `test(x)` is true: now if `x` is no tracer, and else when the
/// code runs.
inline void require(const Array& x, const std::function<Array(const Array&)>& test,
                    const char* message) {
  const auto check = [&] { return bind_all(ir::kCheck({message}), Arrays{all(test(x))}); };
  (is_tracer(x) ? Level::top() : Level()).run(check);
}

}  // namespace weft::detail
