// Room for LLVM, the matrix libraries and walks over nested programs, which need more stack than a
// user's thread or fibre may have. Internal.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace weft::detail {

/// The bytes that must be left for the compiler and the libraries, and for one kernel.
inline constexpr std::size_t kStackForCompiler = 4 << 20, kStackForKernel = 1 << 20;

bool has_large_stack(std::size_t bytes = kStackForCompiler);
/// It stays on this thread, and passes on an exception.
void switch_to_large_stack(const std::function<void()>& work);

template <class Work>
auto on_large_stack(const Work& work, std::size_t bytes = kStackForCompiler) {
  if (has_large_stack(bytes)) return work();
  if constexpr (std::is_void_v<decltype(work())>) {
    switch_to_large_stack(std::cref(work));
  } else {
    std::optional<decltype(work())> result;
    switch_to_large_stack([&] { result.emplace(work()); });
    return std::move(result).value();
  }
}

}  // namespace weft::detail
