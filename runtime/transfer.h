// Copies between buffers, wherever they lie. Internal.
#pragma once

#include <cstdint>

#include "weft/runtime/buffer.h"
#include "weft/runtime/device.h"

namespace weft::runtime {

/// Where a device keeps its arrays. Throws `Error` for another process's device.
Memory memory_of(Device device);

/// A position in a buffer.
struct BufferAt {
  const SharedBuffer& buffer;
  std::int64_t offset = 0;

  char* address() const { return static_cast<char*>(buffer->data()) + offset; }
};

/// A copy into the host's memory is complete on return. One into a GPU's is queued there.
void copy_bytes(BufferAt target, BufferAt source, std::int64_t bytes);

/// A new buffer with these bytes.
SharedBuffer copy_of(BufferAt source, std::int64_t bytes, Memory memory);
/// The buffer itself if it lies in `memory`, and else a copy.
SharedBuffer moved_to(Memory memory, const SharedBuffer& buffer);

/// Waits for the queued work that writes this memory.
void wait_for(Memory memory);

}  // namespace weft::runtime
