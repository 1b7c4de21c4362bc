// There are three ways, which all work on the keys of sort_keys.h:
//
//   Wanted                      Way
//   A few, at one end of a row  One pass finds the least key of each block. Only as many blocks can
//                               hold the first k elements, so the data's order does not matter
//   Any, of many short rows     sorting_network.h
//   Anything else               radix.h
#include "weft/runtime/cpu/sort.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>

#include "weft/ir/dims.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/radix.h"
#include "weft/runtime/cpu/sort_keys.h"
#include "weft/runtime/cpu/sorting_network.h"
#include "weft/runtime/cpu/threads.h"
#include "weft/runtime/cpu/vectors.h"

namespace weft::runtime {
namespace {

/// The keys that are read at a time, and so stay in the first cache.
constexpr std::int64_t kChunk = 1024;

struct Job {
  ir::Selection wanted;
  const ir::View& elements;
  std::int32_t* positions;
  std::int64_t length;

  std::int64_t rows() const { return elements.type.size() / length; }
  std::int64_t from_front() const { return wanted.start + wanted.count; }
  std::int64_t from_back() const { return length - wanted.start; }
  /// How far the wanted elements reach from the nearer end of the order.
  std::int64_t depth() const { return std::min(from_front(), from_back()); }

  /// The keys in a block, or 0 if blocks would rule out too few.
  std::int64_t block() const {
    constexpr std::int64_t kMinLength = 128;
    if (depth() * kLongBlock * 8 <= length) return kLongBlock;
    return depth() * kShortBlock * 2 <= length && length >= kMinLength ? kShortBlock : 0;
  }
  bool has_network() const {
    return block() == 0 && length <= SortingNetwork::kMaxLength &&
           rows() >= 2 * SortingNetwork::kRows;
  }
};

template <class T>
class Room {
 public:
  explicit Room(std::int64_t count) : buffer_(Buffer::allocate(count * std::int64_t{sizeof(T)})) {}
  T* data() const { return static_cast<T*>(buffer_->data()); }

 private:
  SharedBuffer buffer_;
};

/// One thread's means to order rows.
template <class Key>
class RowSorter {
 public:
  explicit RowSorter(const Job& job)
      : job_(job),
        block_(job.block()),
        blocks_(block_ > 0 ? ir::ceil_div(job.length, block_) : 0),
        capacity_(block_ > 0 ? std::max(blocks_, job.depth() * block_) : job.length),
        network_keys_(job.has_network() ? SortingNetwork::kRows * job.length : 0),
        extremes_(blocks_),
        entries_(2 * capacity_) {}

  void order_row(std::int64_t row) {
    const std::span<Entry<Key>> entries = block_ > 0 ? entries_near_the_end(row) : all_entries(row);
    const bool lacks_front = job_.from_back() < job_.from_front();
    const std::int64_t skipped = lacks_front ? job_.length - std::ssize(entries) : 0;
    std::ranges::transform(select(entries, job_.wanted.start - skipped, job_.wanted.count),
                           positions_of(row), &Entry<Key>::position);
  }

  /// For up to `SortingNetwork::kRows` rows.
  void order_rows(std::int64_t first, std::int64_t rows, const SortingNetwork& network,
                  SortingNetwork::Column* columns) {
    Key* const keys = network_keys_.data();
    read_keys(job_.elements, job_.wanted.descending, first * job_.length, rows * job_.length, keys);
    const auto keys_of = [&](std::int64_t lane) {
      return std::span<const Key>(keys + std::min(lane, rows - 1) * job_.length, job_.length);
    };
    bool is_cut[SortingNetwork::kRows];
    for (int lane = 0; lane < SortingNetwork::kRows; ++lane)
      is_cut[lane] = fill_lane(keys_of(lane), columns, lane);
    network.sort(columns);
    const auto [descending, start, count] = job_.wanted;
    for (int lane = 0; lane < rows; ++lane) {
      if (is_cut[lane] && !is_in_order(keys_of(lane), columns, lane)) {
        order_row(first + lane);
        continue;
      }
      std::int32_t* const positions = positions_of(first + lane);
      for (std::int64_t i = 0; i < count; ++i) {
        positions[i] = SortingNetwork::position_of(columns[start + i].items[lane]);
      }
    }
  }

 private:
  std::int32_t* positions_of(std::int64_t row) const {
    return job_.positions + row * job_.wanted.count;
  }

  /// Fills `room`, unless the row ends before.
  std::span<Key> read(std::int64_t row, std::int64_t first, std::span<Key> room) const {
    const std::int64_t count = std::min(std::ssize(room), job_.length - first);
    read_keys(job_.elements, job_.wanted.descending, row * job_.length + first, count, room.data());
    return room.first(count);
  }

  std::span<Entry<Key>> select(std::span<Entry<Key>> entries, std::int64_t start,
                               std::int64_t count) {
    return radix_select(entries, start, count, entries_.data() + capacity_);
  }

  std::span<Entry<Key>> all_entries(std::int64_t row) {
    Entry<Key>* const entries = entries_.data();
    for (std::int64_t first = 0; first < job_.length; first += kChunk) {
      Key room[kChunk];
      auto position = static_cast<std::int32_t>(first);
      for (const Key key : read(row, first, room)) {
        entries[position] = {key, position};
        ++position;
      }
    }
    return {entries, entries + job_.length};
  }

  // Blocks.

  void find_extremes(std::int64_t row, bool wants_greatest) const {
    constexpr std::int64_t kMinSharedLength = 1 << 17;
    const auto in_blocks = [&](std::int64_t begin, std::int64_t end) {
      read_extreme_keys(job_.elements, job_.wanted.descending, row * job_.length + begin * block_,
                        std::min(end * block_, job_.length) - begin * block_, block_,
                        wants_greatest, extremes_.data() + begin);
    };
    job_.length >= kMinSharedLength&& job_.rows() == 1 ? parallel_for(blocks_, in_blocks)
                                                       : in_blocks(0, blocks_);
  }

  /// Has a bit for each key of a block.
  static std::uint64_t those_within(std::span<const Key> keys, Key flip, Key bound) {
    std::uint64_t bits = 0;
    with_widest_vectors([&]() WEFT_INLINED {
      std::uint64_t own = 0;
      for (std::size_t i = 0; i < keys.size(); ++i)
        own |= std::uint64_t{(keys[i] ^ flip) <= bound} << i;
      bits = own;
    });
    return bits;
  }

  /// Includes all from the wanted ones to the nearer end of the order.
  std::span<Entry<Key>> entries_near_the_end(std::int64_t row) {
    const bool is_back = job_.from_back() < job_.from_front();
    const Key flip = is_back ? ~Key{0} : 0;
    find_extremes(row, is_back);

    Entry<Key>* const entries = entries_.data();
    const Key* const extremes = extremes_.data();
    for (std::int32_t i = 0; i < blocks_; ++i) entries[i] = {extremes[i], i};
    const std::int64_t rank = is_back ? blocks_ - job_.depth() : job_.depth() - 1;
    const Entry<Key> limit = select({entries, entries + blocks_}, rank, 1)[0];

    const Key bound = limit.key ^ flip;
    Entry<Key>* next = entries;
    for (std::int64_t i = 0; i < blocks_; ++i) {
      if ((extremes[i] ^ flip) > bound) continue;
      if (extremes[i] == limit.key && (is_back ? i < limit.position : i > limit.position)) continue;
      Key room[kLongBlock];
      const std::span<const Key> keys = read(row, i * block_, std::span(room, block_));
      for (std::uint64_t rest = those_within(keys, flip, bound); rest != 0; rest &= rest - 1) {
        const int which = std::countr_zero(rest);
        *next++ = {keys[which], static_cast<std::int32_t>(i * block_ + which)};
      }
    }
    return {entries, next};
  }

  // Networks.

  /// Tells whether the keys had too many bits, and lost their last.
  static bool fill_lane(std::span<const Key> keys, SortingNetwork::Column* columns, int lane) {
    Key least = 0;
    int cut = 0;
    if constexpr (8 * sizeof(Key) > SortingNetwork::kKeyBits) {
      Key greatest = least = keys[0];
      for (const Key key : keys) {
        least = std::min(least, key);
        greatest = std::max(greatest, key);
      }
      cut = std::bit_width((greatest - least) >> SortingNetwork::kKeyBits);
    }
    for (std::size_t i = 0; i < keys.size(); ++i) {
      columns[i].items[lane] = SortingNetwork::item_of((keys[i] - least) >> cut, i);
    }
    return cut > 0;
  }

  static bool is_in_order(std::span<const Key> keys, const SortingNetwork::Column* columns,
                          int lane) {
    return std::ranges::is_sorted(columns, columns + keys.size(), {}, [&](const auto& column) {
      return keys[SortingNetwork::position_of(column.items[lane])];
    });
  }

  const Job& job_;
  std::int64_t block_, blocks_, capacity_;
  Room<Key> network_keys_, extremes_;
  /// The second half is scratch.
  Room<Entry<Key>> entries_;
};

/// A few elements, as in the body of a loop, would not repay setting up any of the three ways.
constexpr std::int64_t kMaxTinyArray = 24;

template <class Key>
void order_tiny_array(const Job& job) {
  Key keys[kMaxTinyArray];
  read_keys(job.elements, job.wanted.descending, 0, job.elements.type.size(), keys);
  for (std::int64_t row = 0; row < job.rows(); ++row) {
    Entry<Key> entries[kMaxTinyArray];
    for (std::int32_t i = 0; i < job.length; ++i) entries[i] = {keys[row * job.length + i], i};
    std::sort(entries, entries + job.length);
    std::ranges::transform(std::span(entries + job.wanted.start, job.wanted.count),
                           job.positions + row * job.wanted.count, &Entry<Key>::position);
  }
}

template <class Key>
void order_all_rows(const Job& job) {
  if (job.elements.type.size() <= kMaxTinyArray) return order_tiny_array<Key>(job);
  constexpr std::int64_t kMinSharedElements = 1 << 13;
  const std::int64_t size = job.elements.type.size(), rows = job.rows();
  std::optional<SortingNetwork> network;
  if (job.has_network()) network.emplace(job.length);
  const std::int64_t step = network ? SortingNetwork::kRows : 1, steps = ir::ceil_div(rows, step);
  const std::int64_t shares =
      size < kMinSharedElements ? 1 : std::min<std::int64_t>(steps, team_size());
  run_shares(shares, [&](std::int64_t share) {
    RowSorter<Key> sorter(job);
    const Room<SortingNetwork::Column> columns(network ? job.length : 0);
    for (std::int64_t i = steps * share / shares; i < steps * (share + 1) / shares; ++i) {
      network
          ? sorter.order_rows(i * step, std::min(step, rows - i * step), *network, columns.data())
          : sorter.order_row(i);
    }
  });
}

}  // namespace

void argselect(const ir::Selection& selection, const ir::View& elements,
               const ir::View& positions) {
  if (positions.type.size() == 0) return;
  const Job job{selection, elements, positions.as<std::int32_t>(), elements.type.shape.back()};
  itemsize(elements.type.dtype) == 8 ? order_all_rows<std::uint64_t>(job)
                                     : order_all_rows<std::uint32_t>(job);
}

}  // namespace weft::runtime
