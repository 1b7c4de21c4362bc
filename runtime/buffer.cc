#include "weft/runtime/buffer.h"

#include <atomic>

#include "weft/base/fail.h"
#include "weft/runtime/block_cache.h"
#include "weft/runtime/cuda/memory.h"
#include "weft/runtime/guard_pages.h"

namespace weft::runtime {
namespace {

/// More than any address space holds.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60;

constinit std::atomic<std::int64_t> allocations = 0, bytes_allocated = 0;

/// A small buffer shares one allocation with its bytes and its reference count. The largest of
/// them still comes from malloc's per-thread cache, which takes no lock.
constexpr std::int64_t kMaxInlineBytes = 896;

template <std::size_t kCapacity>
class InlineBuffer : public Buffer {
 public:
  explicit InlineBuffer(std::int64_t bytes) : Buffer(aligned(this), bytes, Owner::kDerived) {}

 private:
  static void* aligned(void* self) {
    char* room = static_cast<char*>(self) + sizeof(Buffer);
    return room + -reinterpret_cast<std::uintptr_t>(room) % kHostAlignment;
  }

  [[maybe_unused]] char room_[kCapacity + kHostAlignment];
};

}  // namespace

std::shared_ptr<Buffer> Buffer::allocate(std::int64_t bytes, Memory memory) {
  if (bytes < 0 || bytes > kMaxBytes) detail::fail("cannot allocate {} bytes", bytes);
  allocations.fetch_add(1, std::memory_order_relaxed);
  if (bytes >= 1024) bytes_allocated.fetch_add(bytes, std::memory_order_relaxed);
  if (!memory.is_host()) return cuda::allocate(memory.gpu, bytes);
  if (has_guard_pages()) return allocate_guarded(bytes);
  if (bytes <= 64) return std::make_shared<InlineBuffer<64>>(bytes);
  if (bytes <= 256) return std::make_shared<InlineBuffer<256>>(bytes);
  if (bytes <= kMaxInlineBytes) return std::make_shared<InlineBuffer<kMaxInlineBytes>>(bytes);
  auto buffer = std::make_shared<Buffer>(nullptr, bytes, Owner::kCache);
  buffer->data_ = take_block(bytes);
  if (buffer->data_ == nullptr) detail::fail("out of memory: cannot allocate {} bytes", bytes);
  return buffer;
}

std::shared_ptr<Buffer> Buffer::borrow(const void* data, std::int64_t bytes) {
  return std::make_shared<Buffer>(const_cast<void*>(data), bytes, Owner::kCaller);
}

Buffer::~Buffer() {
  if (owner_ == Owner::kCache && data_ != nullptr) give_back_block(data_, bytes_);
}

std::int64_t allocation_count() { return allocations.load(std::memory_order_relaxed); }
std::int64_t allocated_bytes() { return bytes_allocated.load(std::memory_order_relaxed); }

}  // namespace weft::runtime
