// Room for LLVM and the matrix libraries, which need more stack than a user's thread or fibre may
// have. Internal.
#pragma once

#include <functional>

namespace weft::detail {

bool has_large_stack();
/// It stays on this thread, and passes on an exception.
void switch_to_large_stack(const std::function<void()>& work);

template <class Work>
void on_large_stack(const Work& work) {
  has_large_stack() ? work() : switch_to_large_stack(std::cref(work));
}

}  // namespace weft::detail
