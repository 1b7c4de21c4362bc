#include <algorithm>
#include <limits>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/core/trace/trace.h"

namespace weft {

using namespace detail;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Reduction = ir::PrimitiveWith<ir::Reduce>;

/// One call of a reduction: its axes and the shape of its result.
class ReducedAxes {
 public:
  ReducedAxes(const Operand& x, const Axes& axes, bool keepdims)
      : x_(x), axes_(selected_axes(axes, x.type())), keepdims_(keepdims) {}

  const Dims& list() const { return axes_; }

  /// The elements that go into each result.
  std::int64_t count() const { return ir::product(ir::pick(x_.shape(), axes_)); }

  void require_elements() const {
    if (count() == 0) {
      fail("{} has no elements along the axes {}", format_as(x_.type()), format_as(axes_));
    }
  }

  Array reduce(const Reduction& reduction, const Array& values) const {
    return strict::reduce(reduction, values, axes_);
  }

  /// A reduced array in a shape that broadcasts against the operand.
  Array aligned(const Array& reduced) const { return aligned_with(x_, axes_, reduced); }

  Array result(const Array& reduced, DType dtype) const {
    const Array converted = unborrowed(strict::convert(reduced, dtype));
    return with_weakness(keepdims_ ? with_kept_axes(converted) : converted,
                         (x_.is_weak() && dtype != bool_) || is_f64_of_integers(dtype, x_.dtype()));
  }

 private:
  Array with_kept_axes(const Array& reduced) const {
    return strict::reshape(reduced, with_unit_axes(x_.shape(), axes_));
  }

  const Array& x_;
  Dims axes_;
  bool keepdims_;
};

/// Integers are widened inside the reduction's kernel, so that no wide copy of them is stored.
Array accumulate(const ReducedAxes& axes, const Reduction& reduction, const Array& x) {
  if (is_inexact(x.dtype())) return axes.reduce(reduction, in_accumulator(x));
  const DType dtype = total_dtype(x.dtype(), axes.count());
  const auto reduce = [&] { return Arrays{axes.reduce(reduction, strict::convert(x, dtype))}; };
  return in_one_program(x.size(), reduce).front();
}

Array total(const char* name, const Reduction& reduction, const Operand& x,
            const ReduceOptions& options) {
  return public_call(name, x.location(), [&] {
    const ReducedAxes axes(x, options.axis, options.keepdims);
    return axes.result(accumulate(axes, reduction, x), total_dtype(x.dtype(), axes.count()));
  });
}

Array extreme(const char* name, const Reduction& reduction, const Operand& x,
              const ReduceOptions& options) {
  return public_call(name, x.location(), [&] {
    const ReducedAxes axes(x, options.axis, options.keepdims);
    axes.require_elements();
    return axes.result(axes.reduce(reduction, x), x.dtype());
  });
}

Array truth(const char* name, const Reduction& reduction, const Operand& x,
            const ReduceOptions& options) {
  return public_call(name, x.location(), [&] {
    const ReducedAxes axes(x, options.axis, options.keepdims);
    return axes.result(axes.reduce(reduction, strict::convert(x, bool_)), bool_);
  });
}

/// A measure of how far floats lie from their mean, given the degrees of freedom.
using Spread = Array (*)(const Array& x, const Dims& axes, double freedom);

/// In f64 the elements are read once, and with a unit three times. Those passes cost less than f64
/// only along rows, which stay in the cache.
bool is_better_widened(const Array& x, const Dims& axes) {
  return x.dtype() == f32 && ir::contains(axes, 0);
}

Array variance(const Array& x, const Dims& axes, double freedom) {
  if (is_better_widened(x, axes))
    return strict::convert(wide_sum_of_squared_deviations(x, axes) / freedom, f32);
  // The unit need only make room for the number of terms, and reverse mode multiplies by its
  // square.
  const auto [values, unit] = deviations_of(x, axes, 1, 0x1p16);
  return strict::reduce(ir::kReduceSum, square(values), axes) / freedom * square(unit);
}

Array standard_deviation(const Array& x, const Dims& axes, double freedom) {
  if (is_better_widened(x, axes)) {
    return strict::convert(root_of_squares(wide_sum_of_squared_deviations(x, axes) / freedom), f32);
  }
  const auto [values, unit] = deviations_of(x, axes, 0, kInfinity);
  return root_of_squares(strict::reduce(ir::kReduceSum, square(values), axes) / freedom) * unit;
}

/// `combine` gives the spread of complex numbers from those of their parts.
Array spread_of(const char* name, Spread spread, Array (*combine)(Operand, Operand),
                const Operand& x, const VarianceOptions& options) {
  return public_call(name, x.location(), [&]() -> Array {
    if (is_complex(x.dtype())) {
      const Array of_real = spread_of(name, spread, combine, real(x), options);
      return combine(of_real, spread_of(name, spread, combine, imag(x), options));
    }
    const ReducedAxes axes(x, options.axis, options.keepdims);
    const double freedom =
        static_cast<double>(axes.count()) - static_cast<double>(options.ddof.value);
    const auto measure = [spread, freedom, list = axes.list()](const Array& values) {
      return spread(values, list, freedom > 0 ? freedom : std::numeric_limits<double>::quiet_NaN());
    };
    // f32 would round away the differences between large integers.
    const bool needs_f64 = is_integer(x.dtype()) && itemsize(x.dtype()) == 4;
    const Array result = as_one_operation(
        needs_f64 ? strict::convert(x, f64) : in_accumulator(as_float(x)), measure);
    return axes.result(needs_f64 ? to_default(result) : result, float_dtype(x.dtype()));
  });
}

Array log_of_sum_of_exps(const Array& x, const Dims& axes) {
  // The result does not depend on the shift, so neither does its derivative.
  const Array greatest = strict::reduce(ir::kReduceMax, strict::stop_gradient(x), axes);
  const Array shift = where(isfinite(greatest), greatest, 0);
  const Array aligned = aligned_with(x, axes, shift);
  const Array excess = sum_of_exps_less_one(x - aligned, x == aligned, axes);
  // Terms of -inf have the slope 0, also where there are no others.
  return greatest + log1p(where(greatest == -kInfinity, 0, excess));
}

Array position_of_extreme(const char* name, const Reduction& reduction, const Operand& x,
                          const ArgOptions& options) {
  return public_call(name, x.location(), [&] {
    const Operand values = strict::stop_gradient(options.axis ? Array(x) : ravel(x));
    const int axis = options.axis ? normalize_axis(options.axis, x.type()) : 0;
    const ReducedAxes axes(values, axis, options.keepdims);
    axes.require_elements();
    Array is_extreme = values == axes.aligned(axes.reduce(reduction, values));
    if (is_float(x.dtype())) is_extreme |= isnan(values);
    const DType dtype = index_dtype(axes.count());
    const Array positions = positions_along(axis, values.ndim(), axes.count(), dtype);
    const Array candidates = where(is_extreme, positions, axes.count() - 1);
    const Array first = axes.result(axes.reduce(ir::kReduceMin, candidates), dtype);
    return options.keepdims && !options.axis ? first.reshape(Dims::filled(x.ndim(), 1)) : first;
  });
}

Array running(const char* name, const ir::PrimitiveWith<ir::Cumulative>& primitive,
              const Operand& x, const CumulativeOptions& options) {
  return public_call(name, x.location(), [&]() -> Array {
    const Array values = options.axis ? Array(x) : ravel(x);
    const int axis = options.axis ? normalize_axis(options.axis, x.type()) : 0;
    const ir::Op op = primitive({axis, options.reverse});
    if (op.is(ir::kCumMax) || op.is(ir::kCumMin)) return weak_like(bind_one(op, {values}), x);
    const DType dtype = total_dtype(x.dtype(), values.shape()[axis]);
    const Array totals = bind_one(op, {strict::convert(values, accumulator_dtype(dtype))});
    return weak_like(strict::convert(totals, dtype), x);
  });
}

}  // namespace

Array sum(Operand x, const ReduceOptions& options) {
  return total("sum", ir::kReduceSum, x, options);
}
Array prod(Operand x, const ReduceOptions& options) {
  return total("prod", ir::kReduceProd, x, options);
}
Array max(Operand x, const ReduceOptions& options) {
  return extreme("max", ir::kReduceMax, x, options);
}
Array min(Operand x, const ReduceOptions& options) {
  return extreme("min", ir::kReduceMin, x, options);
}
Array any(Operand x, const ReduceOptions& options) {
  return truth("any", ir::kReduceMax, x, options);
}
Array all(Operand x, const ReduceOptions& options) {
  return truth("all", ir::kReduceMin, x, options);
}

Array mean(Operand x, const ReduceOptions& options) {
  return public_call("mean", x.location(), [&]() -> Array {
    const ReducedAxes axes(x, options.axis, options.keepdims);
    const DType dtype = float_dtype(x.dtype());
    if (is_complex(dtype)) {
      return part_by_part(x, [&](const Array& part) { return mean(part, options); });
    }
    // A long f32 sum leaves the range far below the greatest float. In f64 it costs little more.
    constexpr std::int64_t kMaxNarrowTerms = 4096;
    if (is_float(x.dtype()) && dtype != f64 && axes.count() > kMaxNarrowTerms) {
      const auto in_f64 = [list = axes.list(), count = axes.count()](const Array& v) {
        return strict::convert(
            strict::reduce(ir::kReduceSum, strict::convert(v, f64), list) / count, v.dtype());
      };
      return axes.result(as_one_operation(in_accumulator(x), in_f64), dtype);
    }
    // The sum of integers of at most 32 bits is exact.
    const bool is_exact = !is_float(x.dtype()) && dtype == f32;
    const Array sum = accumulate(axes, ir::kReduceSum, is_exact ? Array(x) : as_float(x));
    return axes.result((is_exact ? to_default(sum) : sum) / axes.count(), dtype);
  });
}

Array var(Operand x, const VarianceOptions& options) {
  return spread_of("var", variance, add, x, options);
}

Array stddev(Operand x, const VarianceOptions& options) {
  return spread_of("stddev", standard_deviation, hypot, x, options);
}

Array logsumexp(Operand x, const ReduceOptions& options) {
  return public_call("logsumexp", x.location(), [&]() -> Array {
    const ReducedAxes axes(x, options.axis, options.keepdims);
    const auto reduce = [list = axes.list()](const Array& v) {
      return log_of_sum_of_exps(v, list);
    };
    return axes.result(as_one_operation(in_accumulator(as_float(x)), reduce),
                       float_dtype(x.dtype()));
  });
}

Array argmax(Operand x, const ArgOptions& options) {
  return position_of_extreme("argmax", ir::kReduceMax, x, options);
}
Array argmin(Operand x, const ArgOptions& options) {
  return position_of_extreme("argmin", ir::kReduceMin, x, options);
}
Array cumsum(Operand x, const CumulativeOptions& options) {
  return running("cumsum", ir::kCumSum, x, options);
}
Array cumprod(Operand x, const CumulativeOptions& options) {
  return running("cumprod", ir::kCumProd, x, options);
}
Array cummax(Operand x, const CumulativeOptions& options) {
  return running("cummax", ir::kCumMax, x, options);
}
Array cummin(Operand x, const CumulativeOptions& options) {
  return running("cummin", ir::kCumMin, x, options);
}

Array sum(Operand x) { return sum(std::move(x), {}); }
Array prod(Operand x) { return prod(std::move(x), {}); }
Array mean(Operand x) { return mean(std::move(x), {}); }
Array max(Operand x) { return max(std::move(x), {}); }
Array min(Operand x) { return min(std::move(x), {}); }
Array any(Operand x) { return any(std::move(x), {}); }
Array all(Operand x) { return all(std::move(x), {}); }
Array logsumexp(Operand x) { return logsumexp(std::move(x), {}); }
Array var(Operand x) { return var(std::move(x), {}); }
Array stddev(Operand x) { return stddev(std::move(x), {}); }
Array argmax(Operand x) { return argmax(std::move(x), {}); }
Array argmin(Operand x) { return argmin(std::move(x), {}); }
Array cumsum(Operand x) { return cumsum(std::move(x), {}); }
Array cumprod(Operand x) { return cumprod(std::move(x), {}); }
Array cummax(Operand x) { return cummax(std::move(x), {}); }
Array cummin(Operand x) { return cummin(std::move(x), {}); }

}  // namespace weft
