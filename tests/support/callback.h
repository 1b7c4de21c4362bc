// C++ code in the middle of a compiled program.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "weft/weft.h"

namespace weft::testing {

/// Calls `f` with the value of an i32 scalar when the program runs, on the device's thread.
inline void call_back(const Array& number, std::function<void(int)> f) {
  using Function = std::function<void(std::span<const ir::View>)>;
  const auto function = std::make_shared<const Function>(
      [f = std::move(f)](std::span<const ir::View> views) { f(*views[0].as<std::int32_t>()); });
  detail::bind_all(ir::kCallback({{"call_back", function}}), {&number, 1});
}

}  // namespace weft::testing
