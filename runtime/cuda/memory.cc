#include "weft/runtime/cuda/memory.h"

#include <utility>

#include "weft/runtime/cuda/gpu.h"
#include "weft/runtime/cuda/interlock.h"

namespace weft::runtime::cuda {

void upload(int gpu, void* target, std::shared_ptr<const void> source, std::int64_t bytes) {
  Gpu& device = Gpu::at(gpu);
  const Gpu::Scope scope(device);
  driver().upload(on_device(target), source.get(), bytes, device.stream());
  device.keep_until_done(std::move(source), bytes);
}

void download(void* target, int gpu, const void* source, std::int64_t bytes, Communicator* peers) {
  Gpu& device = Gpu::at(gpu);
  // The driver may block in the copy, where nothing would notice that a collective has failed.
  if (device.cliques().has_any()) device.wait(peers);
  const Gpu::Scope scope(device);
  driver().download(target, on_device(source), bytes, device.stream());
  // Not even a failed peer ends this wait, since the copy would then write to freed memory.
  device.wait();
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

}  // namespace weft::runtime::cuda
