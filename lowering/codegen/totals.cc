#include "weft/lowering/codegen/totals.h"

#include <limits>
#include <utility>

#include "weft/lowering/codegen/elementwise.h"
#include "weft/lowering/kernel/kernel.h"

namespace weft::lowering {
namespace {

Pointer slot_holding(Value initial) {
  Builder& builder = *initial.builder;
  const Pointer slot = builder.stack(std::int64_t{initial.lanes} * itemsize(initial.dtype));
  builder.store(slot, builder.index(0), initial);
  return slot;
}

Value zeros(Builder& builder, DType dtype, int lanes) {
  return splat(builder.constant({dtype, 0}), lanes);
}

}  // namespace

void for_each_vector(Builder& builder, std::int64_t size, int lanes,
                     const std::function<void(Value, int)>& body) {
  // With no loop, LLVM can keep a single vector in registers.
  if (size <= lanes) return body(builder.index(0), static_cast<int>(size));
  const auto rest = static_cast<int>(size % lanes);
  builder.for_loop(builder.index(0), builder.index(size - rest), builder.index(lanes),
                   [&](Value offset) { body(offset, lanes); });
  if (rest > 0) body(builder.index(size - rest), rest);
}

ThreadTotal::ThreadTotal(const ir::Primitive& combiner, Value identity, std::int64_t terms)
    : combiner_(combiner), identity_(identity), recent_(slot_holding(identity)) {
  if (would_drift(combiner, identity.dtype, terms)) settled_ = slot_holding(identity);
}

Value ThreadTotal::load(Pointer slot) const {
  Builder& builder = *identity_.builder;
  return builder.load(slot, builder.index(0), identity_.dtype, identity_.lanes);
}

void ThreadTotal::add(Value term) const {
  Builder& builder = *term.builder;
  Value recent = emit_elementwise(combiner_, std::vector{load(recent_), term});
  if (settled_) {
    const Value before = load(*settled_), after = before + recent, lost = recent - (after - before);
    builder.store(*settled_, builder.index(0), after);
    // An infinite sum has lost nothing, and must not turn into NaN.
    recent = select(abs(lost) < std::numeric_limits<float>::infinity(), lost, 0);
  }
  builder.store(recent_, builder.index(0), recent);
}

Value ThreadTotal::value() const {
  return settled_ ? load(*settled_) + load(recent_) : load(recent_);
}

Value ThreadTotal::with(Value term) const {
  const Value recent = emit_elementwise(combiner_, std::vector{load(recent_), term});
  return settled_ ? load(*settled_) + recent : recent;
}

RowSettler::RowSettler(Builder& builder, Row row, std::int64_t period)
    : builder_(builder),
      row_(row),
      period_(builder.index(period)),
      trips_left_(slot_holding(period_)) {
  for_each_vector(builder, row.size, row.lanes, [&](Value offset, int lanes) {
    builder.store(row.settled, offset, zeros(builder, f64, lanes));
  });
}

Value RowSettler::whole_sums(Value offset, int lanes) const {
  return builder_.load(row_.settled, offset, f64, lanes) +
         cast(builder_.load(row_.recent, offset, f32, lanes), f64);
}

void RowSettler::count_trip() const {
  const Value zero = builder_.index(0), left = builder_.load(trips_left_, zero, i64) - 1;
  builder_.store(trips_left_, zero, left);
  builder_.if_then(rarely(left == 0), [&] {
    builder_.store(trips_left_, zero, period_);
    for_each_vector(builder_, row_.size, row_.lanes, [&](Value offset, int lanes) {
      builder_.store(row_.settled, offset, whole_sums(offset, lanes));
      builder_.store(row_.recent, offset, zeros(builder_, f32, lanes));
    });
  });
}

void RowSettler::finish() const {
  for_each_vector(builder_, row_.size, row_.lanes, [&](Value offset, int lanes) {
    builder_.store(row_.recent, offset, cast(whole_sums(offset, lanes), f32));
  });
}

}  // namespace weft::lowering
