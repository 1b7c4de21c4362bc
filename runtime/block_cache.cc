#include "weft/runtime/block_cache.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#include "weft/base/machine.h"

namespace weft::runtime {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
/// Smaller blocks matter little to the peak.
constexpr std::size_t kMinExchanged = std::size_t{1} << 20;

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
  if (posix_memalign(&block, is_huge ? kHugePage : kHostAlignment, bytes) != 0) return nullptr;
  if (is_huge) madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

class BlockCache {
 public:
  void* take(SizeClass size) {
    if (void* block = take_cached(size)) return block;
    void* block = allocate_fresh(size.bytes);
    if (block == nullptr) {
      empty();
      block = allocate_fresh(size.bytes);
    }
    note_growth(block == nullptr ? 0 : size.bytes);
    return block;
  }

  void empty() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
  }

  /// For `fork`, whose child must not find the lock held.
  std::mutex& mutex() { return mutex_; }

  void give_back(void* block, SizeClass size) {
    std::unique_lock lock(mutex_);
    if (size.bytes > limit_) {
      owned_ -= size.bytes;
      lock.unlock();
      std::free(block);
      return;
    }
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
    /// How many blocks were freed to make room, and have not been asked for since.
    std::int64_t given_up = 0;
  };

  void* take_cached(SizeClass size) {
    const std::scoped_lock lock(mutex_);
    Shelf& shelf = shelves_[size.index];
    if (shelf.top != nullptr) return pop(shelf);
    if (size.bytes >= kMinExchanged) exchange_for(shelf, size.bytes);
    return nullptr;
  }

  /// A new block takes the place of idle ones, so what setting a model up left behind does not add
  /// to the peak. But a size that was given up and is wanted again belongs to a loop. It takes no
  /// other's place, and so the loop soon finds all of its blocks here.
  void exchange_for(Shelf& wanted, std::size_t bytes) {
    if (wanted.given_up > 0) {
      --wanted.given_up;
      return;
    }
    shrink_to(held_ - std::min(held_, bytes));
  }

  /// The cache may hold an eighth of what arrays could take, up to 2 GiB. A program can lower its
  /// own limits at any time, so they are read again after a failure, and as the arrays grow.
  void note_growth(std::size_t bytes) {
    constexpr std::size_t kBetweenReadings = 4 << 20;
    constexpr std::int64_t kMaxCached = std::int64_t{2} << 30;
    const std::scoped_lock lock(mutex_);
    owned_ += bytes;
    growth_ += bytes;
    if (bytes > 0 && limit_ > 0 && growth_ < kBetweenReadings) return;
    growth_ = 0;
    std::int64_t room = memory_size_;
    if (const std::optional<std::int64_t> more = detail::mappable_bytes()) {
      room = std::min(room, *more + static_cast<std::int64_t>(owned_));
    }
    limit_ = std::clamp<std::int64_t>(room / 8, 1, kMaxCached);
    shrink_to(limit_);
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
      owned_ -= stalest.block_bytes;
      ++stalest.given_up;
      std::free(pop(stalest));
    }
  }

  const std::int64_t memory_size_ = detail::memory_size();
  std::mutex mutex_;
  std::array<Shelf, 256> shelves_;
  /// The bytes of all blocks, of those on the shelves, and the most that may be there.
  std::size_t owned_ = 0, held_ = 0, limit_ = 0;
  /// The bytes that were allocated since the limit was set.
  std::size_t growth_ = 0;
  std::uint64_t clock_ = 0;
};

/// Never destroyed, because global arrays may be freed at any point of the process's exit.
BlockCache& cache() {
  static BlockCache* const instance = [] {
    const auto unlock = [] { cache().mutex().unlock(); };
    pthread_atfork([] { cache().mutex().lock(); }, unlock, unlock);
    return new BlockCache;
  }();
  return *instance;
}

}  // namespace

void* take_block(std::int64_t bytes) { return cache().take(SizeClass(bytes)); }

void give_back_block(void* block, std::int64_t bytes) {
  cache().give_back(block, SizeClass(bytes));
}

void free_cached_blocks() {
  cache().empty();
  malloc_trim(0);
}

}  // namespace weft::runtime
