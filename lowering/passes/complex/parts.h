// A complex array as two real ones, with the arithmetic that formulas are written in.
#pragma once

#include "weft/ir/dims.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {

inline Symbol operator-(Symbol x) { return x.apply(ir::kNeg); }

struct Parts {
  Symbol re, im;

  Parts operator+(Parts z) const { return {re + z.re, im + z.im}; }
  Parts operator-(Parts z) const { return {re - z.re, im - z.im}; }
  Parts operator*(Parts z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  /// The product with a real `Symbol` or number.
  Parts scaled(auto factor) const { return {re * factor, im * factor}; }

  Parts conj() const { return {re, -im}; }
  Parts times_i() const { return {-im, re}; }
  Parts over_i() const { return {im, -re}; }
  /// i conj(z), which costs nothing.
  Parts swapped() const { return {im, re}; }

  /// `f` of each part.
  Parts each(const auto& f) const { return {f(re), f(im)}; }
  /// A real op on each part.
  Parts apply(const ir::Op& op) const { return {re.apply(op), im.apply(op)}; }
  Parts apply(const ir::Op& op, Parts z) const { return {re.apply(op, z.re), im.apply(op, z.im)}; }

  Shape shape() const { return re.type().shape; }
  Parts reshape(const Shape& shape) const { return {re.reshape(shape), im.reshape(shape)}; }
  Parts convert(DType part) const {
    return each([&](Symbol x) { return Symbol{x.rewriter, x.rewriter->convert(x.var, part)}; });
  }
  /// `count` elements along one axis, `step` apart.
  Parts slice(int axis, std::int64_t start, std::int64_t count, std::int64_t step = 1) const {
    ir::Slice part{Dims::filled(shape().size(), 0), Dims::filled(shape().size(), 1), shape()};
    part.start[axis] = start;
    part.step[axis] = step;
    part.shape[axis] = count;
    return count == shape()[axis] && step == 1 ? *this : apply(ir::kSlice(part));
  }
  Parts followed_by(Parts z, int axis) const { return apply(ir::kConcatenate({axis}), z); }
};

inline Parts choice(Symbol condition, Parts if_true, Parts if_false) {
  return {choice(condition, if_true.re, if_false.re), choice(condition, if_true.im, if_false.im)};
}

/// One real array with a last axis over the two parts, as complex numbers lie in memory.
inline Symbol interleaved(Parts z) {
  const int last = z.shape().size();
  const Parts columns = z.reshape(ir::join(z.shape(), 1));
  return columns.re.apply(ir::kConcatenate({last}), columns.im);
}

/// The inverse of `interleaved`.
inline Parts deinterleaved(Symbol pairs) {
  const int last = pairs.type().rank() - 1;
  const auto column = [&](int which) {
    return Symbol{pairs.rewriter, pairs.rewriter->slice_axis(pairs.var, last, which, 1)};
  };
  return Parts{column(0), column(1)}.reshape(ir::subrange(pairs.type().shape, 0, last));
}

}  // namespace weft::lowering
