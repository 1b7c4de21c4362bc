// Throughout, a batch of signals has the shape [outer, n, inner], and is transformed along axis 1.
#include "weft/lowering/passes/complex/expand_fourier.h"

#include <algorithm>
#include <functional>
#include <numbers>

#include "weft/base/lists.h"
#include "weft/ir/primitives/fourier.h"
#include "weft/lowering/passes/complex/butterflies.h"
#include "weft/lowering/passes/store_together.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

Symbol positions(ir::Rewriter* rewriter, DType dtype, const Shape& shape, int axis) {
  return {rewriter, rewriter->add(ir::kIota({dtype, shape, axis}), {})};
}

/// The pieces side by side, in memory. One kernel computes all of them.
Parts stored_together(const std::vector<Parts>& pieces, int axis) {
  ir::Vars operands;
  for (const Parts& piece : pieces) operands.push_back(piece.re.var);
  for (const Parts& piece : pieces) operands.push_back(piece.im.var);
  ir::Rewriter* rewriter = pieces[0].re.rewriter;
  const ir::Vars results = rewriter->add_all(kStoreTogether({axis, 2}), operands);
  return {{rewriter, results[0]}, {rewriter, results[1]}};
}

Parts in_memory(Parts z) { return stored_together({z}, 0); }

/// `ir::root_of_unity` of each element of `k`, which is f64. The table is made outside any loop.
Parts roots_of_unity(Symbol k, std::int64_t n, DType dtype) {
  const auto length = static_cast<double>(n);
  const Symbol quarters = (k * (4 / length)).apply(ir::kRound);
  const Symbol wide = (quarters * length - k * 4) * (std::numbers::pi / 2 / length);
  const Symbol angle = wide.apply(ir::kConvert({dtype}));
  const Symbol turns = quarters.apply(ir::kConvert({i32}));
  const auto has_bit = [&](int bit) { return turns.apply(ir::kAnd, bit).apply(ir::kNotEqual, 0); };
  const Parts near{angle.apply(ir::kCos), angle.apply(ir::kSin)};
  const Parts turned = choice(has_bit(1), near.over_i(), near);
  return in_memory(choice(has_bit(2), turned.apply(ir::kNeg), turned));
}

/// `count` factors of n, as equal as its primes allow, and the greatest first.
Dims even_factors(std::int64_t n, int count) {
  Dims factors = Dims::filled(count, 1);
  const Dims primes = ir::prime_factors(n);
  for (int i = primes.size(); i-- > 0;) *std::ranges::min_element(factors) *= primes[i];
  std::ranges::sort(factors, std::greater());
  return factors;
}

Dims radices_of(std::int64_t n) {
  if (n == 1) return {};
  int count = 1;
  while (even_factors(n, count)[0] > std::max(kMaxRadix, ir::prime_factors(n).back())) ++count;
  return even_factors(n, count);
}

/// Merges the transforms of length `done` that lie along `from` into longer ones, whose pieces lie
/// along `to`. `table_shape` has `done` where that axis is, counted from the last.
Parts stage(Parts x, int from, int to, std::int64_t done, const Shape& table_shape) {
  const std::int64_t radix = x.shape()[from];
  const Shape piece = ir::inserted(ir::drop(x.shape(), {from}), to, 1);
  std::vector<Parts> terms;
  for (std::int64_t p = 0; p < radix; ++p) terms.push_back(x.slice(from, p, 1).reshape(piece));
  if (done > 1) {
    const auto along = [&](int axis) {
      return positions(x.re.rewriter, f64, {radix - 1, done}, axis);
    };
    const Symbol factors = along(0) + 1;
    const Parts twiddles = roots_of_unity(factors * along(1), radix * done, x.re.type().dtype);
    for (std::int64_t p = 1; p < radix; ++p) {
      terms[p] = terms[p] * twiddles.slice(0, p - 1, 1).reshape(table_shape);
    }
  }
  return stored_together(butterfly(terms), to);
}

/// Makes transforms of length `wanted`, which are the columns of [outer, wanted, the rest].
Parts transform_columns(Parts x, std::int64_t wanted) {
  const std::int64_t outer = x.shape()[0], size = x.shape()[1] * x.shape()[2];
  std::int64_t done = 1;
  for (const std::int64_t radix : radices_of(wanted)) {
    x = stage(x.reshape({outer, done, radix, size / done / radix}), 2, 1, done, {done, 1});
    done *= radix;
  }
  return x.reshape({outer, wanted, size / wanted});
}

/// Merges the transforms that are the rows of [outer, count, done] into one.
Parts merge_rows(Parts x) {
  const std::int64_t outer = x.shape()[0], n = x.shape()[1] * x.shape()[2];
  std::int64_t done = x.shape()[2];
  for (const std::int64_t radix : radices_of(n / done)) {
    x = stage(x.reshape({outer, radix, n / done / radix, done}), 1, 2, done, {done});
    done *= radix;
  }
  return x.reshape({outer, n, 1});
}

Parts transposed(Parts x, const Dims& permutation = {0, 2, 1}) {
  return x.apply(ir::kTranspose({permutation}));
}

/// For a length with small factors.
Parts mixed_radix(Parts x) {
  const std::int64_t outer = x.shape()[0], n = x.shape()[1], inner = x.shape()[2];
  if (inner >= kMinFourierRow) return transform_columns(x, n);
  if (const Dims halves = even_factors(n, 2); halves[1] >= kMinFourierRow) {
    const Parts columns =
        transform_columns(transposed(x).reshape({outer * inner, n, 1}), halves[1]);
    const Parts rows = merge_rows(in_memory(transposed(columns)));
    return transposed(rows.reshape({outer, inner, n}));
  }
  if (outer < kMinFourierRow) return transform_columns(x, n);
  // Signals that are too short for vectors go side by side.
  const Parts side_by_side = transposed(x, {1, 0, 2}).reshape({1, n, outer * inner});
  return transposed(transform_columns(in_memory(side_by_side), n).reshape({n, outer, inner}),
                    {1, 0, 2});
}

/// exp(-pi i j^2 / n) for each j, which is an i64.
Parts chirp(Symbol j, std::int64_t n, DType dtype) {
  const Symbol exponent = (j * j).apply(ir::kRem, static_cast<double>(2 * n));
  return roots_of_unity(exponent.apply(ir::kConvert({f64})), 2 * n, dtype);
}

Parts with_zeros_behind(Parts x, std::int64_t extent) {
  const ir::Op pad = ir::kPad({{0, 0, 0}, {0, extent - x.shape()[1], 0}, {0, 0, 0}});
  return x.each([&](Symbol part) { return part.apply(pad, 0); });
}

/// Bluestein's method, as in ir/primitives/fourier.cc.
Parts by_convolution(Parts x) {
  const std::int64_t n = x.shape()[1], padded = ir::convolution_length(n);
  const Parts w = chirp(positions(x.re.rewriter, i64, {1, n, 1}, 1), n, x.re.type().dtype);
  const Parts filter =
      with_zeros_behind(w, padded - n + 1).followed_by(w.slice(1, n - 1, n - 1, -1), 1);
  const Parts gains = mixed_radix(in_memory(filter.conj().scaled(1 / static_cast<double>(padded))));
  const Parts spectrum = mixed_radix(in_memory(with_zeros_behind(x * w, padded))) * gains;
  return mixed_radix(spectrum.swapped()).swapped().slice(1, 0, n) * w;
}

Parts fft(Parts x) {
  return ir::needs_convolution(x.shape()[1]) ? by_convolution(x) : mixed_radix(x);
}

// Real signals. The even and the odd elements are the two parts of a signal of half the length.

bool can_halve(std::int64_t n) { return n % 2 == 0 && n >= kMinHalvedLength; }

/// exp(-2 pi i k / n) for k below `count`.
Parts first_roots(Symbol like, std::int64_t count, std::int64_t n) {
  return roots_of_unity(positions(like.rewriter, f64, {count, 1}, 0), n, like.type().dtype);
}

Parts rfft(Symbol x) {
  const std::int64_t n = x.type().shape[1], half = n / 2;
  if (!can_halve(n)) return fft({x, x.filled_with(0)}).slice(1, 0, half + 1);
  const Parts both{x, x};
  const Parts z = fft({both.slice(1, 0, half, 2).re, both.slice(1, 1, half, 2).re});
  const Parts first = z.slice(1, 0, 1), up = z.followed_by(first, 1);
  const Parts down = first.followed_by(z.slice(1, half - 1, half, -1), 1).conj();
  return in_memory((up + down + (first_roots(x, half + 1, n) * (up - down)).over_i()).scaled(0.5));
}

Symbol irfft(Parts y, std::int64_t n) {
  const std::int64_t half = n / 2;
  const Symbol k = positions(y.re.rewriter, i64, {half + 1, 1}, 0);
  const Symbol is_real =
      k.apply(ir::kEqual, 0).apply(ir::kOr, (k + k).apply(ir::kEqual, static_cast<double>(n)));
  y.im = choice(is_real, y.im.constant(0), y.im);
  if (!can_halve(n)) {
    const std::int64_t others = n - half - 1;
    if (others > 0) y = y.followed_by(y.slice(1, others, others, -1).conj(), 1);
    return fft(y.swapped()).im;
  }
  const Parts up = y.slice(1, 0, half), down = y.slice(1, half, half, -1).conj();
  const Parts spectrum = up + down + (first_roots(y.re, half, n).conj() * (up - down)).times_i();
  const Shape shape = up.shape();
  const Parts z = fft(in_memory(spectrum).swapped()).swapped().reshape(ir::inserted(shape, 2, 1));
  const Symbol x = z.re.apply(ir::kConcatenate({2}), z.im).apply(kStoreTogether({0, 1}));
  return x.reshape({shape[0], n, shape[2]});
}

}  // namespace

std::optional<ir::Vars> expand_fourier(ir::Rewriter& rewriter, const ir::Op& op,
                                       const ir::Vars& inputs) {
  const auto [axis, n] = op.as<ir::Fourier>();
  const std::vector<ir::Type> types =
      op.result_types(detail::each(inputs, [&](ir::Var var) { return rewriter.type(var); }));
  if (types[0].size() == 0) return ir::Vars(types.size(), rewriter.filled(types[0], {}));

  const Shape shape = rewriter.type(inputs[0]).shape;
  const std::int64_t outer = ir::product(ir::subrange(shape, 0, static_cast<int>(axis)));
  const Parts x = Parts{{&rewriter, inputs[0]}, {&rewriter, inputs.back()}}.reshape(
      {outer, shape[axis], ir::strides_of(shape)[axis]});
  if (op.is(ir::kIrfft)) return ir::Vars{irfft(x, n).reshape(types[0].shape).var};
  const Parts y = (op.is(ir::kRfft) ? rfft(x.re) : fft(x)).reshape(types[0].shape);
  return ir::Vars{y.re.var, y.im.var};
}

}  // namespace weft::lowering
