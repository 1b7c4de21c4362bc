// A complex array as a real one with a last axis of two, for code that knows only floats. Internal.
#pragma once

#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::ir {

inline Var to_pairs(Rewriter& rewriter, Var array) {
  const Type type = rewriter.type(array);
  const auto column = [&](const Primitive& part) {
    return rewriter.reshape(rewriter.add(part, {array}), join(type.shape, 1));
  };
  return rewriter.add(kConcatenate({type.rank()}), {column(kReal), column(kImag)});
}

inline Var from_pairs(Rewriter& rewriter, Var pairs) {
  const Type type = rewriter.type(pairs);
  const int last = type.rank() - 1;
  const auto part = [&](int which) {
    return rewriter.reshape(rewriter.slice_axis(pairs, last, which, 1), drop(type.shape, {last}));
  };
  return rewriter.add(kToComplex, {part(0), part(1)});
}

}  // namespace weft::ir
