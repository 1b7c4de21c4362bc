// Small questions about ops that many passes ask.
#pragma once

#include "weft/ir/primitives.h"
#include "weft/ir/program.h"
#include "weft/ir/uniform.h"

namespace weft::ir {

inline bool is_loop(const Op& op) { return op.is(kScan) || op.is(kWhile); }

/// Whether it is a collective that every participant must reach.
inline bool waits(const Op& op) {
  return op.family() == Family::kCollective && !op.is(kAxisIndex) && !op.is(kAssumeUniform);
}

/// Whether it is a collective that moves data between devices, and is no check of Weft's own.
inline bool communicates(const Op& op) { return waits(op) && !op.is(kExpectUniform); }

/// Whether it is a collective whose result may take its operand's memory.
inline bool is_all_reduce(const Op& op) { return op.is(kPsum) || op.is(kPmax) || op.is(kPmin); }

inline bool is_cumulative(const Op& op) {
  return op.is(kCumSum) || op.is(kCumProd) || op.is(kCumMax) || op.is(kCumMin);
}

/// Whether a variable's producer, which is null for an input, is the constant 0. -0 is not.
inline bool is_zero_constant(const Equation* producer) {
  if (!producer || !producer->op.is(kConstant)) return false;
  const Scalar& value = producer->op.as<Constant>().value;
  return value == Scalar{value.dtype};
}

}  // namespace weft::ir
