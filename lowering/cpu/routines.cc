#include "weft/lowering/cpu/routines.h"

#include <bit>
#include <string>
#include <vector>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using Values = Builder::Values;

void call_routine(Builder& builder, const std::string& name, std::span<const Pointer> pointers,
                  std::initializer_list<std::int64_t> integers,
                  const std::function<void(const Function&)>& body) {
  if (!builder.has_function(name)) {
    const FunctionSignature signature{name, FunctionKind::kKernel,
                                      static_cast<int>(pointers.size()),
                                      static_cast<int>(integers.size())};
    builder.function(signature, [&](const Function& function) {
      body(function);
      return Value{};
    });
  }
  std::vector<Argument> arguments(pointers.begin(), pointers.end());
  for (const std::int64_t integer : integers) arguments.emplace_back(builder.index(integer));
  builder.call(name, arguments);
}

/// Sorts one row after the other. Its keys and their positions go back and forth between the two
/// halves of the scratch buffers, in runs that double in length.
class MergeSort {
 public:
  MergeSort(Builder& builder, DType key, const Function& function)
      : builder_(builder),
        key_(key),
        given_(function.pointers[0]),
        order_(function.pointers[1]),
        keys_(function.pointers[2]),
        positions_(function.pointers[3]),
        rows_(function.integers[0]),
        length_(function.integers[1]),
        passes_(function.integers[2]) {}

  void emit() {
    repeat(rows_, [&](Value row) {
      repeat(length_, [&](Value i) {
        builder_.store(keys_, i, builder_.load(given_, row * length_ + i, key_));
        builder_.store(positions_, i, cast(i, i32));
      });
      repeat(passes_, [&](Value pass) { merge_all(pass); });
      repeat(length_, [&](Value i) {
        builder_.store(order_, row * length_ + i,
                       builder_.load(positions_, half_before(passes_) + i, i32));
      });
    });
  }

 private:
  void repeat(Value count, const std::function<void(Value)>& body) {
    builder_.for_loop(builder_.index(0), count, builder_.index(1), body);
  }

  Value half_before(Value pass) const { return (pass & 1) * length_; }

  void merge_all(Value pass) {
    const Value run = 1 << pass, from = half_before(pass), to = half_before(pass + 1);
    builder_.for_loop(builder_.index(0), length_, run * 2, [&](Value start) {
      const Value middle = minimum(start + run, length_), end = minimum(middle + run, length_);
      merge(from + start, from + middle, from + end, to - from);
    });
  }

  /// It has no branch that depends on the keys, which the processor could not predict.
  void merge(Value start, Value middle, Value end, Value shift) {
    const auto take_one = [&](Value next, const Values& heads) {
      const Value left = heads[0], right = heads[1];
      const Value a = builder_.load(keys_, left, key_),
                  b = builder_.load(keys_, minimum(right, end - 1), key_);
      const Value takes_right = (right < end) & ((left == middle) | (b < a));
      const Value step = cast(takes_right, i64), taken = left + (right - left) * step;
      builder_.store(keys_, next + shift, builder_.load(keys_, taken, key_));
      builder_.store(positions_, next + shift, builder_.load(positions_, taken, i32));
      return Values{left + 1 - step, right + step};
    };
    builder_.for_loop(start, end, builder_.index(1), {start, middle}, take_one);
  }

  Builder& builder_;
  DType key_;
  Pointer given_, order_, keys_, positions_;
  Value rows_, length_, passes_;
};

}  // namespace

void emit_copy(Builder& builder, Pointer target, Pointer source, std::int64_t bytes) {
  if (bytes == 0) return;
  if (bytes <= kMaxStackBuffer) return builder.copy_small(target, source, bytes);
  call_routine(builder, "copy", std::array{target, source}, {bytes}, [&](const Function& function) {
    const Pointer to = function.pointers[0], from = function.pointers[1];
    const auto copy_block = [&](Value offset) {
      builder.copy_small(builder.advance(to, offset), builder.advance(from, offset),
                         kMaxStackBuffer);
    };
    builder.if_then(builder.as_integer(to) != builder.as_integer(from), [&] {
      // The last block may overlap the one before it.
      const Value last = function.integers[0] - kMaxStackBuffer;
      builder.for_loop(builder.index(0), last, builder.index(kMaxStackBuffer), copy_block);
      copy_block(last);
    });
  });
}

void emit_sort(Builder& builder, const ir::Type& keys, std::span<const Pointer> buffers) {
  const std::int64_t length = keys.shape.back();
  const std::int64_t passes = std::bit_width(static_cast<std::uint64_t>(length - 1));
  call_routine(builder, "sort_" + std::string(format_as(keys.dtype)), buffers,
               {keys.size() / length, length, passes},
               [&](const Function& function) { MergeSort(builder, keys.dtype, function).emit(); });
}

}  // namespace weft::lowering
