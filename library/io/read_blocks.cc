#include "weft/library/io/read_blocks.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "weft/ir/eval/evaluate.h"
#include "weft/runtime/cpu/threads.h"
#include "weft/runtime/transfer.h"

namespace weft::io {
namespace {

using runtime::Buffer, runtime::SharedBuffer;

/// What is read at a time on the way to another dtype or into short rows. It stays in the cache.
constexpr std::int64_t kWindowBytes = 256 << 10;
/// Reading this many bytes for nothing costs about as much as one more system call.
constexpr std::int64_t kWidestGap = 4096;
/// A larger array is shared out among the threads.
constexpr std::int64_t kBytesForOneThread = 1 << 20;

/// Reads runs of an array's elements, in the order of the file. The rows of a block are often short
/// and close to each other, and then one system call serves many.
class RunReader {
 public:
  RunReader(const StoredArray& stored, DType dtype) : stored_(stored), dtype_(dtype) {}

  /// Reads `count` elements from `first` on, which go to `at` and onwards in the target.
  void read(std::int64_t first, std::int64_t count, const Buffer& target, std::int64_t at) {
    const DType stored_dtype = stored_.type.dtype;
    const int item = itemsize(stored_dtype);
    std::int64_t begin = first * item;
    const std::int64_t end = begin + count * item;
    const bool reads_ahead = begin - std::exchange(last_end_, end) <= kWidestGap;
    char* next = static_cast<char*>(target.data()) + at * itemsize(dtype_);
    if (stored_dtype == dtype_ && end - begin >= kWidestGap) {
      return stored_.file.read_at(stored_.position + begin, next, end - begin);
    }
    while (begin < end) {
      if (begin >= window_end_) move_window(begin, reads_ahead ? stored_.type.bytes() : end);
      const std::int64_t taken = (std::min(end, window_end_) - begin) / item;
      ir::convert_elements({{stored_dtype, taken}, window_.data() + (begin - window_begin_)},
                           {{dtype_, taken}, next});
      begin += taken * item;
      next += taken * itemsize(dtype_);
    }
  }

 private:
  void move_window(std::int64_t begin, std::int64_t furthest) {
    window_begin_ = begin;
    window_end_ = std::min(begin + kWindowBytes, furthest);
    window_.resize(window_end_ - begin);
    stored_.file.read_at(stored_.position + begin, window_.data(), std::ssize(window_));
  }

  const StoredArray& stored_;
  DType dtype_;
  std::vector<char> window_;
  /// In bytes from the start of the array.
  std::int64_t window_begin_ = 0, window_end_ = 0, last_end_ = 0;
};

/// Calls `read(share)` for each share, on several threads if that pays. Errors keep the user's
/// line.
void read_shares(const StoredArray& stored, std::int64_t shares,
                 const std::function<void(std::int64_t)>& read) {
  if (stored.type.bytes() <= kBytesForOneThread) {
    for (std::int64_t share = 0; share < shares; ++share) read(share);
    return;
  }
  runtime::run_shares(shares, [&, site = detail::current_site()](std::int64_t share) {
    const detail::SiteScope same_site(site);
    read(share);
  });
}

SharedBuffer read_whole(const StoredArray& stored, DType dtype) {
  const std::int64_t size = stored.type.size();
  SharedBuffer whole = Buffer::allocate(size * itemsize(dtype));
  const int shares = stored.type.bytes() > kBytesForOneThread ? runtime::team_size() : 1;
  read_shares(stored, shares, [&](std::int64_t share) {
    const auto [begin, end] = runtime::even_share(size, share, shares);
    RunReader(stored, dtype).read(begin, end - begin, *whole, begin);
  });
  if (dtype == bool_) make_zeros_and_ones(*whole);
  return whole;
}

SharedBuffer read_block(const StoredArray& stored, DType dtype, const runtime::Layout& layout,
                        int shard) {
  const Shape& shape = stored.type.shape;
  SharedBuffer block = Buffer::allocate(ir::Type{dtype, layout.block}.bytes());
  if (runtime::extents_of(layout, shard, shape) != layout.block) {
    std::fill_n(static_cast<char*>(block->data()), block->bytes(), 0);
  }
  RunReader reader(stored, dtype);
  // With elements of one byte, the runs count elements.
  runtime::for_each_run(layout, shard, {u8, shape}, [&](const runtime::Run& run) {
    reader.read(run.in_whole, run.bytes, *block, run.in_block);
  });
  if (dtype == bool_) make_zeros_and_ones(*block);
  return block;
}

}  // namespace

Array read_blocks(const StoredArray& stored, const Destination& destination) {
  const ir::Type type{destination.dtype, stored.type.shape};
  if (!destination.sharding) {
    return detail::make_array_from_host(type, read_whole(stored, type.dtype), Device());
  }
  auto layout =
      std::make_shared<runtime::Layout>(runtime::layout_of(*destination.sharding, type.shape));
  const std::vector<int> distinct = runtime::distinct_shards(*layout);
  std::vector<SharedBuffer> blocks(layout->devices.size());
  read_shares(stored, std::ssize(distinct), [&](std::int64_t i) {
    blocks[distinct[i]] = read_block(stored, type.dtype, *layout, distinct[i]);
  });
  // From the back, so that a block stays on the host until all devices that repeat it have it.
  for (int shard = static_cast<int>(blocks.size()) - 1; shard >= 0; --shard) {
    const auto same =
        std::ranges::find(layout->origins, layout->origins[shard]) - layout->origins.begin();
    blocks[shard] = runtime::moved_to(runtime::memory_of(layout->devices[shard]), blocks[same]);
  }
  return detail::make_sharded(type, std::move(layout), std::move(blocks));
}

}  // namespace weft::io
