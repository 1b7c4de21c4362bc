// Reductions and running totals. Each has an overload with one parameter, so that `grad(sum)`
// compiles. f16 and bf16 accumulate in f32.
#pragma once

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft {

struct ReduceOptions {
  Axes axis = none;
  /// Whether the reduced axes stay, with extent 1.
  detail::Flag keepdims = false;
};

/// The sum. Integers widen to 64 bits, and bools are counted in i32 if that has room.
Array sum(Operand x);
Array sum(Operand x, const ReduceOptions& options);
/// The product, which widens likewise.
Array prod(Operand x);
Array prod(Operand x, const ReduceOptions& options);
/// The average, as a float.
Array mean(Operand x);
Array mean(Operand x, const ReduceOptions& options);
/// The greatest element. NaN wins.
Array max(Operand x);
Array max(Operand x, const ReduceOptions& options);
/// The least element. NaN wins.
Array min(Operand x);
Array min(Operand x, const ReduceOptions& options);
/// Whether any element is not zero.
Array any(Operand x);
Array any(Operand x, const ReduceOptions& options);
/// Whether no element is zero.
Array all(Operand x);
Array all(Operand x, const ReduceOptions& options);
/// log(sum(exp(x))), without overflow.
Array logsumexp(Operand x);
Array logsumexp(Operand x, const ReduceOptions& options);

struct VarianceOptions {
  Axes axis = none;
  detail::Flag keepdims = false;
  /// The divisor is the number of elements less this.
  detail::AnyInteger ddof = 0;
};
/// The variance.
Array var(Operand x);
Array var(Operand x, const VarianceOptions& options);
/// The standard deviation: NumPy's `std`.
Array stddev(Operand x);
Array stddev(Operand x, const VarianceOptions& options);

struct ArgOptions {
  Axis axis = none;
  detail::Flag keepdims = false;
};
/// The i32 index of the first greatest element, or of the first NaN.
Array argmax(Operand x);
Array argmax(Operand x, const ArgOptions& options);
/// The i32 index of the first least element, or of the first NaN.
Array argmin(Operand x);
Array argmin(Operand x, const ArgOptions& options);

struct CumulativeOptions {
  Axis axis = none;
  detail::Flag reverse = false;
};
/// The running sum. Bools become i32, and other dtypes stay.
Array cumsum(Operand x);
Array cumsum(Operand x, const CumulativeOptions& options);
/// The running product.
Array cumprod(Operand x);
Array cumprod(Operand x, const CumulativeOptions& options);
/// The greatest element so far.
Array cummax(Operand x);
Array cummax(Operand x, const CumulativeOptions& options);
/// The least element so far.
Array cummin(Operand x);
Array cummin(Operand x, const CumulativeOptions& options);

}  // namespace weft
