#include "weft/library/numeric.h"

#include <algorithm>

#include "weft/core/ops/internal.h"
#include "weft/library/nn.h"
#include "weft/transforms/control.h"

namespace weft {

using namespace detail;

namespace {

/// A polynomial with more coefficients is a loop, so that its program stays short.
constexpr std::int64_t kMaxUnrolledCoefficients = 64;

Array as_signal(const Array& x) {
  if (x.ndim() > 1 || x.size() == 0) fail("needs vectors that are not empty, not {}", x.type());
  return ravel(x);
}

/// All windows of `size` elements, with `low` zeros before the signal.
Array windows_of(const Array& signal, std::int64_t size, std::int64_t low = 0) {
  const Array padded = pad(signal, {low, 0});
  return strict::gather(padded, Arrays{arange(padded.size() - size + 1)}, {0, size, true});
}

/// The products of `taps` with each window that lies inside `signal`.
Array correlate(const Array& signal, const Array& taps) {
  return is_float(signal.dtype())
             ? ravel(nn::conv(signal.reshape({-1, 1}), taps.reshape({-1, 1, 1})))
             : matmul(windows_of(signal, taps.size()), taps);
}

/// Those with the `count` windows that stick out before it. The taps outside are left out, since a
/// zero times an infinite one would be NaN.
Array correlate_start(const Array& signal, const Array& taps, std::int64_t count) {
  if (count == 0) return signal[slice(0)];
  const std::int64_t size = taps.size();
  const Array products =
      in_accumulator(windows_of(signal[slice(size - 1)], size, count)) * in_accumulator(taps);
  const Array is_inside = expand_dims(arange(count), 1) + arange(size) >= count;
  return strict::convert(sum(where(is_inside, products, zeros_like(products)), {.axis = 1}),
                         signal.dtype());
}

Shape with_rank(const Shape& shape, int rank) {
  return ir::join(Dims::filled(rank - shape.size(), 1), shape);
}

/// The distances between the samples of `y`, whose axis of samples has been moved to the end.
Array widths_of(const Array& y, const TrapezoidOptions& options) {
  const auto samples_last = [&](const Array& x) {
    return x.ndim() <= 1 ? x : moveaxis(x, normalize_axis(options.axis, x.type()), -1);
  };
  if (!options.x) return samples_last(options.dx);
  const Array x = samples_last(*options.x);
  if (x.ndim() == 0 || x.shape(-1) != y.shape(-1)) {
    fail("{} samples need as many positions, not {}", y.shape(-1), options.x->type());
  }
  return diff(is_signed_integer(x.dtype()) && itemsize(x.dtype()) >= 4 ? x : as_float(x));
}

}  // namespace

Array convolve(Operand a, Operand b, const ConvolveOptions& options) {
  return public_call("convolve", a.location(), [&] {
    const int mode = choose("mode", options.mode, {"full", "same", "valid"});
    const Promotion promotion(a, b);
    Array signal = as_signal(promotion.convert(a)), taps = as_signal(promotion.convert(b));
    if (signal.size() < taps.size()) std::swap(signal, taps);
    const std::int64_t reach = taps.size() - 1;
    const std::int64_t low[] = {reach, reach - reach / 2, 0}, high[] = {reach, reach / 2, 0};
    return promotion.mark(
        concatenate({correlate_start(signal, flip(taps), low[mode]), correlate(signal, flip(taps)),
                     flip(correlate_start(flip(signal), taps, high[mode]))}));
  });
}

Array kron(Operand a, Operand b) {
  return public_call("kron", a.location(), [&] {
    const int rank = std::max(a.ndim(), b.ndim());
    const Shape outer = with_rank(a.shape(), rank), inner = with_rank(b.shape(), rank);
    Shape a_shape, b_shape, shape;
    for (int axis = 0; axis < rank; ++axis) {
      a_shape = ir::join(a_shape, {outer[axis], 1});
      b_shape = ir::join(b_shape, {1, inner[axis]});
      shape.push_back(outer[axis] * inner[axis]);
    }
    return (a.reshape(a_shape) * b.reshape(b_shape)).reshape(shape);
  });
}

Array polyval(Operand coefficients, Operand x) {
  return public_call("polyval", coefficients.location(), [&] {
    if (coefficients.ndim() == 0) {
      fail("the coefficients must lie along an axis, but are {}", coefficients.type());
    }
    const Promotion promotion(coefficients, x);
    const Array rows = in_accumulator(promotion.convert(coefficients));
    const Array at = in_accumulator(promotion.convert(x));
    const auto step = [&](std::span<const Array> state) {
      return Arrays{state[0] * at + state[1]};
    };
    const Shape shape = broadcast_shape({at.dtype(), ir::drop(rows.shape(), 0)}, at.type());
    Array total = broadcast_to(zeros_like(at), shape);
    if (rows.shape()[0] > kMaxUnrolledCoefficients) {
      total = scan_flat(step, {total}, {rows}, {})[0];
    } else {
      for (const Array& row : unstack(rows)) total = step(Arrays{total, row})[0];
    }
    return promotion.mark(strict::convert(total, promotion.dtype()));
  });
}

Array trapezoid(Operand y) { return trapezoid(std::move(y), {}); }

Array trapezoid(Operand y, const TrapezoidOptions& options) {
  return public_call("trapezoid", y.location(), [&] {
    const Array samples = moveaxis(as_float(y), normalize_axis(options.axis, y.type()), -1);
    const Array widths = widths_of(samples, options);
    const Promotion promotion = Promotion().add(samples).add(widths);
    const Array halves = in_accumulator(promotion.convert(samples)) * 0.5;
    const Array heights = halves[{ellipsis, slice(1, none)}] + halves[{ellipsis, slice(-1)}];
    const Array total = sum(heights * widths, {.axis = -1});
    return promotion.mark(strict::convert(total, promotion.dtype()));
  });
}

}  // namespace weft
