#include "weft/runtime/buffer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <utility>

#include <sys/mman.h>
#include <unistd.h>

#include "weft/ir/fail.h"
#include "weft/runtime/cuda/memory.h"
#include "weft/runtime/guard_pages.h"

namespace weft::runtime {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// More than any address space holds.
constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60;

constinit std::atomic<std::int64_t> allocations = 0;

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
    return room + -reinterpret_cast<std::uintptr_t>(room) % kAlignment;
  }

  [[maybe_unused]] char room_[kCapacity + kAlignment];
};

/// There are four sizes of block for each power of two, so at most a fifth of one is wasted.
struct SizeClass {
  explicit SizeClass(std::uint64_t request) {
    const int shift = std::bit_width(request - 1) - 3;
    const std::uint64_t steps = ((request - 1) >> shift) + 1;
    index = 4 * shift + static_cast<int>(steps) - 5;
    bytes = steps << shift;
  }

  int index;
  std::size_t bytes;
};

void* allocate_fresh(std::size_t bytes) {
  const bool is_huge = bytes >= 2 * kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, is_huge ? kHugePage : kAlignment, bytes) != 0) return nullptr;
  if (is_huge) madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

/// Blocks that were freed, kept for the next request of their size.
class BlockCache {
 public:
  /// Null if there is no memory.
  void* take(SizeClass size) {
    if (void* block = take_cached(size)) return block;
    if (void* block = allocate_fresh(size.bytes)) return block;
    {
      const std::scoped_lock lock(mutex_);
      shrink_to(0);
    }
    return allocate_fresh(size.bytes);
  }

  void give_back(void* block, SizeClass size) {
    if (size.bytes > limit_) {
      std::free(block);
      return;
    }
    const std::scoped_lock lock(mutex_);
    shrink_to(limit_ - size.bytes);
    Shelf& shelf = shelves_[size.index];
    shelf.top = new (block) FreeBlock{shelf.top};
    shelf.block_bytes = size.bytes;
    shelf.last_use = ++clock_;
    held_ += size.bytes;
  }

 private:
  struct FreeBlock {
    FreeBlock* below;
  };

  struct Shelf {
    FreeBlock* top = nullptr;
    std::size_t block_bytes = 0;
    std::uint64_t last_use = 0;
  };

  void* take_cached(SizeClass size) {
    const std::scoped_lock lock(mutex_);
    Shelf& shelf = shelves_[size.index];
    return shelf.top != nullptr ? pop(shelf) : nullptr;
  }

  void* pop(Shelf& shelf) {
    held_ -= shelf.block_bytes;
    return std::exchange(shelf.top, shelf.top->below);
  }

  /// Frees the sizes that have been out of use for longest.
  void shrink_to(std::size_t bytes) {
    while (held_ > bytes) {
      Shelf& stalest = *std::ranges::min_element(shelves_, {}, [](const Shelf& shelf) {
        return shelf.top != nullptr ? shelf.last_use : ~std::uint64_t{0};
      });
      std::free(pop(stalest));
    }
  }

  /// An eighth of the machine's memory, up to 2 GiB.
  const std::size_t limit_ =
      std::min(sysconf(_SC_PHYS_PAGES) / 8 * sysconf(_SC_PAGESIZE), std::int64_t{2} << 30);
  std::mutex mutex_;
  std::array<Shelf, 256> shelves_;
  std::size_t held_ = 0;
  std::uint64_t clock_ = 0;
};

/// Never destroyed, because global arrays may be freed at any point of the process's exit.
BlockCache& cache() {
  static auto* const instance = new BlockCache;
  return *instance;
}

}  // namespace

std::shared_ptr<Buffer> Buffer::allocate(std::int64_t bytes, Memory memory) {
  if (bytes < 0 || bytes > kMaxBytes) detail::fail("cannot allocate {} bytes", bytes);
  allocations.fetch_add(1, std::memory_order_relaxed);
  if (!memory.is_host()) return cuda::allocate(memory.gpu, bytes);
  if (has_guard_pages()) return allocate_guarded(bytes);
  if (bytes <= 64) return std::make_shared<InlineBuffer<64>>(bytes);
  if (bytes <= 256) return std::make_shared<InlineBuffer<256>>(bytes);
  if (bytes <= kMaxInlineBytes) return std::make_shared<InlineBuffer<kMaxInlineBytes>>(bytes);
  auto buffer = std::make_shared<Buffer>(nullptr, bytes, Owner::kCache);
  buffer->data_ = cache().take(SizeClass(bytes));
  if (buffer->data_ == nullptr) detail::fail("out of memory: cannot allocate {} bytes", bytes);
  return buffer;
}

std::shared_ptr<Buffer> Buffer::borrow(const void* data, std::int64_t bytes) {
  return std::make_shared<Buffer>(const_cast<void*>(data), bytes, Owner::kCaller);
}

Buffer::~Buffer() {
  if (owner_ == Owner::kCache && data_ != nullptr) cache().give_back(data_, SizeClass(bytes_));
}

std::int64_t allocation_count() { return allocations.load(std::memory_order_relaxed); }

}  // namespace weft::runtime
