#include "weft/lowering/gpu/atomic.h"

#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/codegen/elementwise.h"

namespace weft::lowering {
namespace {

Value as_bits(Value x) { return bitcast(x, itemsize(x.dtype) == 4 ? u32 : u64); }

/// Guesses the element, and swaps in the result if the guess was right. A wrong guess returns the
/// element, so no ordinary load has to race with other threads.
void swap_until_unchanged(const ir::Primitive& combiner, Pointer base, Value offset, Value update) {
  Builder& builder = *update.builder;
  const Value zero = builder.index(0), first_guess = constant_like(as_bits(update), 0);
  const Pointer guess = builder.stack(itemsize(update.dtype));
  builder.store(guess, zero, first_guess);
  const auto attempt_fails = [&] {
    const Value expected = builder.load(guess, zero, first_guess.dtype);
    const Value operands[] = {bitcast(expected, update.dtype), update};
    const Value found = builder.compare_and_swap(base, offset, expected,
                                                 as_bits(emit_elementwise(combiner, operands)));
    builder.store(guess, zero, found);
    return found != expected;
  };
  builder.while_loop(attempt_fails, [] {});
}

}  // namespace

void emit_atomic_update(const ir::Primitive& combiner, Pointer base, Value offset, Value update) {
  using enum Builder::Atomic;
  Builder& builder = *update.builder;
  // Dropped windows are neutral, and would all queue for the elements at the array's edge.
  const Value neutral = builder.constant(ir::neutral_update(combiner, update.dtype));
  builder.if_then(as_bits(update) != as_bits(neutral), [&] {
    if (&combiner == &ir::kAdd) return builder.atomic_update(kAdd, base, offset, update);
    if (&combiner == &ir::kMul || is_float(update.dtype)) {
      return swap_until_unchanged(combiner, base, offset, update);
    }
    builder.atomic_update(&combiner == &ir::kMax ? kMax : kMin, base, offset, update);
  });
}

}  // namespace weft::lowering
