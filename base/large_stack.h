// Room for LLVM, the matrix libraries and walks over nested programs, which need more stack than a
// user's thread or fibre may have. Internal.
#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace weft::detail {

bool has_large_stack();
/// It stays on this thread, and passes on an exception.
void switch_to_large_stack(const std::function<void()>& work);

template <class Work>
auto on_large_stack(const Work& work) {
  if (has_large_stack()) return work();
  if constexpr (std::is_void_v<decltype(work())>) {
    switch_to_large_stack(std::cref(work));
  } else {
    std::optional<decltype(work())> result;
    switch_to_large_stack([&] { result.emplace(work()); });
    return std::move(result).value();
  }
}

}  // namespace weft::detail
