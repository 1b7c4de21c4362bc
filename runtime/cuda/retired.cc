#include "weft/runtime/cuda/retired.h"

#include <memory>
#include <utility>

#include "weft/runtime/cuda/gpu.h"
#include "weft/runtime/cuda/per_gpu.h"

namespace weft::runtime::cuda {

Retired& Retired::on(int gpu) {
  static auto& lists = *new PerGpu<Retired>;
  return lists[gpu].get([&] { return std::make_unique<Retired>(gpu); });
}

void Retired::add(std::function<void()> destroy) {
  const std::scoped_lock lock(mutex_);
  destroyers_.push_back(std::move(destroy));
}

void Retired::destroy_if_many() {
  constexpr std::size_t kBatch = 16;
  std::unique_lock lock(mutex_);
  if (destroyers_.size() < kBatch) return;
  const std::vector<std::function<void()>> batch = std::exchange(destroyers_, {});
  lock.unlock();
  Gpu::at(gpu_).wait();
  for (const auto& destroy : batch) destroy();
}

}  // namespace weft::runtime::cuda
