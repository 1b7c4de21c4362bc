// Something that each GPU has its own of. Internal.
#pragma once

#include <vector>

#include "weft/base/lazy.h"
#include "weft/runtime/cuda/discovery.h"

namespace weft::runtime::cuda {

template <class T>
class PerGpu {
 public:
  detail::Lazy<T>& operator[](int gpu) { return slots_[gpu]; }

 private:
  std::vector<detail::Lazy<T>> slots_ = std::vector<detail::Lazy<T>>(gpu_count());
};

}  // namespace weft::runtime::cuda
