#include "weft/runtime/transfer.h"

#include <cstring>

#include "weft/base/fail.h"
#include "weft/runtime/cuda/memory.h"
#include "weft/runtime/platform.h"

namespace weft::runtime {

Memory memory_of(Device device) {
  if (!is_local(device)) {
    detail::fail("{} belongs to process {}; process {} can put arrays only on its local_devices()",
                 format_as(device), device.process_index(), current_place().index);
  }
  return is_gpu(device) ? Memory{address_of(device).index} : kHost;
}

void copy_bytes(BufferAt target, BufferAt source, std::int64_t bytes) {
  if (bytes == 0) return;
  const Memory to = target.buffer->memory(), from = source.buffer->memory();
  if (to.is_host() && from.is_host()) {
    std::memcpy(target.address(), source.address(), bytes);
  } else if (to.is_host()) {
    cuda::download(target.address(), from.gpu, source.address(), bytes);
  } else if (!from.is_host()) {
    cuda::copy(to.gpu, target.address(), from.gpu, source.address(), bytes);
  } else {
    cuda::upload(to.gpu, target.address(), source.address(), bytes);
  }
}

SharedBuffer copy_of(BufferAt source, std::int64_t bytes, Memory memory) {
  SharedBuffer copy = Buffer::allocate(bytes, memory);
  copy_bytes({copy}, source, bytes);
  return copy;
}

SharedBuffer moved_to(Memory memory, const SharedBuffer& buffer) {
  return buffer->memory() == memory ? buffer : copy_of({buffer}, buffer->bytes(), memory);
}

void wait_for(Memory memory) {
  if (!memory.is_host()) cuda::wait(memory.gpu);
}

}  // namespace weft::runtime
