// Something that each GPU has its own of. Internal.
#pragma once

#include <vector>

#include "weft/runtime/cuda/discovery.h"
#include "weft/runtime/lazy.h"

namespace weft::runtime::cuda {

template <class T>
class PerGpu {
 public:
  Lazy<T>& operator[](int gpu) { return slots_[gpu]; }

 private:
  std::vector<Lazy<T>> slots_ = std::vector<Lazy<T>>(gpu_count());
};

}  // namespace weft::runtime::cuda
