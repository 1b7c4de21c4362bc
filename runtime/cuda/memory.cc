#include "weft/runtime/cuda/memory.h"

#include "weft/runtime/cuda/gpu.h"
#include "weft/runtime/cuda/interlock.h"
#include "weft/runtime/cuda/staging.h"

namespace weft::runtime::cuda {

void upload(int gpu, void* target, const void* source, std::int64_t bytes) {
  Gpu& device = Gpu::at(gpu);
  const Gpu::Scope scope(device);
  device.staging().upload(static_cast<char*>(target), static_cast<const char*>(source), bytes);
}

void download(void* target, int gpu, const void* source, std::int64_t bytes) {
  Gpu& device = Gpu::at(gpu);
  const Gpu::Scope scope(device);
  device.staging().download(static_cast<char*>(target), static_cast<const char*>(source), bytes);
}

void copy(int target_gpu, void* target, int source_gpu, const void* source, std::int64_t bytes) {
  Gpu &to = Gpu::at(target_gpu), &from = Gpu::at(source_gpu);
  const Gpu::Scope scope(to);
  if (&to == &from) return driver().copy(on_device(target), on_device(source), bytes, to.stream());

  const BetweenCollectives interlock;
  Gpu::Event(from).precede(to);
  driver().copy_from_peer(on_device(target), to.context(), on_device(source), from.context(), bytes,
                          to.stream());
  // The source may be freed or overwritten next.
  Gpu::Event(to).precede(from);
}

void wait(int gpu) { Gpu::at(gpu).wait(); }

void wait_for_all_streams(int gpu) { Gpu::at(gpu).wait_for_all_streams(); }

}  // namespace weft::runtime::cuda
