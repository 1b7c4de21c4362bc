#include "weft/lowering/gpu/sort.h"

#include <algorithm>
#include <bit>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using ir::ceil_div;

struct Entry {
  Value key, position;
};

/// An array of entries.
struct Entries {
  Pointer keys, positions;
};

class SortEmitter {
 public:
  SortEmitter(Builder& builder, const SortPass& pass)
      : builder_(builder),
        pass_(pass),
        length_(pass.keys.shape.back()),
        rows_(pass.keys.size() / length_),
        run_(static_cast<std::int64_t>(
            std::bit_ceil(static_cast<std::uint64_t>(std::min(length_, kSortedRun))))),
        runs_per_row_(ceil_div(length_, run_)),
        index_type_(index_type_for(pass.keys.size())) {}

  /// In the first pass a thread has two entries, and short rows share a block.
  Grid grid() const {
    if (pass_.run > 0) return {ceil_div(pass_.keys.size(), kBlockThreads), kBlockThreads};
    const std::int64_t threads = std::max<std::int64_t>(run_ / 2, kBlockThreads / 2);
    return {ceil_div(rows_ * runs_per_row_ * run_, 2 * threads), static_cast<int>(threads)};
  }

  void emit(const std::vector<Pointer>& pointers) {
    thread_ = cast(builder_.thread_index(), index_type_);
    block_ = cast(builder_.block_index(), index_type_);
    if (!pass_.is_last()) target_.keys = pointers[pointers.size() - 2];
    target_.positions = pointers.back();
    pass_.run == 0 ? sort_runs(pointers[0]) : merge_runs({pointers[0], pointers[1]});
  }

 private:
  Value index(std::int64_t number) { return constant_like(thread_, number); }

  Entry load(const Entries& entries, Value offset) {
    return {builder_.load(entries.keys, offset, pass_.keys.dtype),
            builder_.load(entries.positions, offset, i32)};
  }

  void store(const Entries& entries, Value offset, const Entry& entry) {
    if (entries.keys.handle) builder_.store(entries.keys, offset, entry.key);
    builder_.store(entries.positions, offset, entry.position);
  }

  /// Where a slot of the block's shared memory comes from and goes to.
  struct Place {
    Value slot, position, offset, exists;
  };

  Place place_of(Value slot) {
    const Value run = block_ * (2L * grid().threads / run_) + slot / run_;
    const Value row = run / runs_per_row_, position = run % runs_per_row_ * run_ + slot % run_;
    return {slot, position, row * length_ + position, (row < rows_) & (position < length_)};
  }

  /// Rows are filled up to whole runs with entries that sort last.
  void sort_runs(Pointer keys) {
    const DType dtype = pass_.keys.dtype;
    const std::int64_t threads = grid().threads;
    const Entries shared{builder_.shared(2 * threads * itemsize(dtype)),
                         builder_.shared(2 * threads * itemsize(i32))};
    const Place places[] = {place_of(thread_), place_of(thread_ + threads)};
    for (const Place& place : places) {
      const Value key = builder_.if_else(
          place.exists, [&] { return Builder::Values{builder_.load(keys, place.offset, dtype)}; },
          [&] { return Builder::Values{builder_.constant(ir::identity_of(ir::kMin, dtype))}; })[0];
      store(shared, place.slot, {key, cast(place.position, i32)});
    }
    builder_.barrier();
    bitonic_network(shared);
    for (const Place& place : places) {
      builder_.if_then(place.exists,
                       [&] { store(target_, place.offset, load(shared, place.slot)); });
    }
  }

  /// Stage s leaves sequences of 2^s entries that ascend and descend in turn, and the last leaves
  /// runs that all ascend. Positions break ties, which makes the sort stable.
  void bitonic_network(const Entries& shared) {
    const int stages = std::countr_zero(static_cast<std::uint64_t>(run_));
    builder_.for_loop(index(1), index(stages + 1), index(1), [&](Value stage) {
      builder_.for_loop(index(0), stage, index(1), [&](Value step) {
        const Value distance = 1 << (stage - 1 - step);
        const Value low = 2 * thread_ - (thread_ & (distance - 1)), high = low + distance;
        const Entry a = load(shared, low), b = load(shared, high);
        const Value ascends = (low & (1 << stage) & (run_ - 1)) == 0;
        const Value is_in_order = (a.key < b.key) | ((a.key == b.key) & (a.position < b.position));
        builder_.if_then(ascends ^ is_in_order, [&] {
          store(shared, low, b);
          store(shared, high, a);
        });
        builder_.barrier();
      });
    });
  }

  /// An entry's place in the merged run is its place in its own, plus the number of entries of the
  /// other run that go before it. Of equal keys, those of the earlier run go first.
  void merge_runs(const Entries& source) {
    const std::int64_t run = pass_.run;
    const Value offset = block_ * kBlockThreads + thread_;
    builder_.if_then(offset < pass_.keys.size(), [&] {
      const Entry entry = load(source, offset);
      const Value column = offset % length_, row = offset - column;
      const Value is_later = (column & run) != 0, other = (column & -run) ^ run;
      const Value count = minimum(length_ - other, run);

      const auto settle_bit = [&](Value step, const Builder::Values& found) {
        const Value further = found[0] + (run >> step);
        const Value key = builder_.load(source.keys, row + minimum(other + further, length_) - 1,
                                        pass_.keys.dtype);
        const Value is_before = (key < entry.key) | ((key == entry.key) & is_later);
        return Builder::Values{select((further <= count) & is_before, further, found[0])};
      };
      const auto bits = std::bit_width(static_cast<std::uint64_t>(run));
      const Value before =
          builder_.for_loop(index(0), index(bits), index(1), {index(0)}, settle_bit)[0];
      store(target_, row + (column & ~run) + before, entry);
    });
  }

  Builder& builder_;
  const SortPass& pass_;
  const std::int64_t length_, rows_;
  /// Of the first pass. The length is a power of two.
  const std::int64_t run_, runs_per_row_;
  const DType index_type_;
  Value thread_, block_;
  /// The last pass has no keys here.
  Entries target_;
};

}  // namespace

bool SortPass::is_last() const { return std::max(2 * run, kSortedRun) >= keys.shape.back(); }

Grid emit_sort_pass(Builder& builder, const SortPass& pass, const std::string& name) {
  SortEmitter emitter(builder, pass);
  const int pointers = (pass.run == 0 ? 1 : 2) + (pass.is_last() ? 1 : 2);
  builder.function({name, FunctionKind::kGpuKernel, pointers, 0, emitter.grid().threads},
                   [&](const Function& function) {
                     emitter.emit(function.pointers);
                     return Value{};
                   });
  return emitter.grid();
}

}  // namespace weft::lowering
