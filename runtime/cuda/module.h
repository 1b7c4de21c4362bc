// The kernels of one program, which the driver compiles for each GPU that runs them. Internal.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "weft/runtime/cuda/per_gpu.h"

namespace weft::runtime::cuda {

class Module {
 public:
  Module(std::string ptx, std::vector<std::string> kernel_names);
  ~Module();

  /// Must come before a launch on that GPU, and not between its collectives.
  void load(int gpu) const;

  /// Queues a kernel that takes `count` words, which are pointers or the bits of integers.
  void launch(int gpu, int kernel, std::int64_t blocks, int threads, void* const* pointers,
              int count) const;

 private:
  struct Loaded;

  std::string ptx_;
  std::vector<std::string> kernel_names_;
  mutable PerGpu<Loaded> loaded_;
};

}  // namespace weft::runtime::cuda
