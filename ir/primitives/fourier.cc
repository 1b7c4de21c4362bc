// Fourier transforms. The reference works in c128, on one line of an array at a time.
#include "weft/ir/primitives/fourier.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>
#include <vector>

#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/primitives/combiners.h"

namespace weft::ir {
namespace {

using detail::fail;
using Line = std::vector<WideComplex>;

std::vector<Type> fourier_type(const Op& op, Types operands) {
  const auto [axis, length] = op.as<Fourier>();
  expect_operand_count(op, operands, op.is(kRfft) ? 1 : 2);
  Type type = operands[0];
  if (type.dtype != f32 && type.dtype != f64)
    fail("{} takes f32 or f64, but got {}", op.name(), type);
  if (operands.back() != type) fail("the parts {} and {} must have one type", type, operands[1]);
  expect_axis(axis, type);
  // Beyond this the square of a position would overflow.
  constexpr std::int64_t kMaxLength = std::numeric_limits<std::int32_t>::max();
  if (length < 1 || length > kMaxLength) fail("the length is {}, not 1 to {}", length, kMaxLength);
  const std::int64_t half = length / 2 + 1, expected = op.is(kIrfft) ? half : length;
  if (type.shape[axis] != expected) {
    fail("for the length {}, axis {} of {} must have extent {}", length, axis, type, expected);
  }
  type.shape[axis] = op.is(kRfft) ? half : length;
  return std::vector(op.is(kIrfft) ? 1 : 2, type);
}

/// Stockham's method, for a length with small factors.
class MixedRadix {
 public:
  explicit MixedRadix(std::int64_t length) : radices_(prime_factors(length)), roots_(length) {
    for (std::int64_t k = 0; k < length; ++k) roots_[k] = root_of_unity(k, length);
  }

  Line operator()(Line x) const {
    Line y(x.size());
    std::int64_t done = 1;
    for (const std::int64_t radix : radices_) {
      step(x, y, done, radix);
      std::swap(x, y);
      done *= radix;
    }
    return x;
  }

 private:
  /// `x` is a matrix of `done` rows, whose columns are the transforms of those of the signal in
  /// that shape. `y` gets `radix` times as many rows.
  void step(const Line& x, Line& y, std::int64_t done, std::int64_t radix) const {
    const std::int64_t length = std::ssize(x), columns = length / done / radix;
    for (std::int64_t k = 0; k < done * radix; ++k) {
      const WideComplex* terms = &x[k % done * radix * columns];
      WideComplex* sums = &y[k * columns];
      std::copy_n(terms, columns, sums);
      for (std::int64_t p = 1; p < radix; ++p) {
        const WideComplex root = roots_[p * k * columns % length];
        for (std::int64_t j = 0; j < columns; ++j)
          sums[j] += Multiply{}(root, terms[p * columns + j]);
      }
    }
  }

  Dims radices_;
  Line roots_;
};

/// Bluestein's method: j k is (j^2 + k^2 - (k - j)^2) / 2, which makes the sums a convolution.
class Convolution {
 public:
  explicit Convolution(std::int64_t length)
      : transform_(convolution_length(length)),
        chirp_(length),
        filter_(convolution_length(length)) {
    const std::int64_t padded = std::ssize(filter_);
    for (std::int64_t j = 0; j < length; ++j) {
      chirp_[j] = root_of_unity(j * j % (2 * length), 2 * length);
      filter_[j] = filter_[(padded - j) % padded] = conj(chirp_[j]) / static_cast<double>(padded);
    }
    filter_ = transform_(std::move(filter_));
  }

  Line operator()(Line x) const {
    std::ranges::transform(x, chirp_, x.begin(), Multiply{});
    x.resize(filter_.size());
    x = transform_(std::move(x));
    for (std::size_t k = 0; k < x.size(); ++k) x[k] = conj(Multiply{}(x[k], filter_[k]));
    x = transform_(std::move(x));
    x.resize(chirp_.size());
    for (std::size_t k = 0; k < x.size(); ++k) x[k] = Multiply{}(conj(x[k]), chirp_[k]);
    return x;
  }

 private:
  MixedRadix transform_;
  Line chirp_, filter_;
};

/// The conjugate of the whole spectrum, from its first half.
Line conjugate_spectrum(Line half, std::int64_t length) {
  half.front().imag(0);
  if (length % 2 == 0) half.back().imag(0);
  Line whole(length);
  for (std::int64_t k = 0; k < length; ++k)
    whole[k] = 2 * k <= length ? conj(half[k]) : half[length - k];
  return whole;
}

void transform_lines(const Op& op, const auto& transform, Views operands, Views results) {
  const auto [axis, length] = op.as<Fourier>();
  const std::int64_t given = operands[0].type.shape[axis], wanted = results[0].type.shape[axis];
  const std::int64_t stride = strides_of(operands[0].type.shape)[axis];
  const std::vector<double> re = widened<double>(operands[0]);
  const std::vector<double> im =
      op.is(kRfft) ? std::vector<double>(re.size()) : widened<double>(operands[1]);
  std::vector<double> new_re(results[0].type.size()), new_im(new_re.size());
  for (std::int64_t line = 0; line < std::ssize(re) / given; ++line) {
    const auto offset = [&](std::int64_t extent, std::int64_t j) {
      return (line / stride * extent + j) * stride + line % stride;
    };
    Line x(given);
    for (std::int64_t j = 0; j < given; ++j) x[j] = {re[offset(given, j)], im[offset(given, j)]};
    const Line y =
        transform(op.is(kIrfft) ? conjugate_spectrum(std::move(x), length) : std::move(x));
    for (std::int64_t k = 0; k < wanted; ++k) {
      new_re[offset(wanted, k)] = y[k].real();
      new_im[offset(wanted, k)] = y[k].imag();
    }
  }
  narrow_into(new_re, results[0]);
  if (results.size() == 2) narrow_into(new_im, results[1]);
}

void evaluate_fourier(const Op& op, Views operands, Views results) {
  const std::int64_t length = op.as<Fourier>().length;
  if (results[0].type.size() == 0) return;
  needs_convolution(length) ? transform_lines(op, Convolution(length), operands, results)
                            : transform_lines(op, MixedRadix(length), operands, results);
}

constexpr Primitive::Definition kDefinition{
    .family = Family::kHost, .type = fourier_type, .evaluate = evaluate_fourier};

}  // namespace

WideComplex root_of_unity(std::int64_t k, std::int64_t n) {
  // Whole quarter turns come off in integers, so that the angle that is rounded is small.
  const std::int64_t quarters = (8 * k + n) / (2 * n);
  const double angle =
      static_cast<double>(4 * k - quarters * n) * (std::numbers::pi / 2) / static_cast<double>(n);
  WideComplex root(std::cos(angle), 0 - std::sin(angle));
  for (std::int64_t turn = 0; turn < quarters; ++turn) root = {root.imag(), 0 - root.real()};
  return root;
}

Dims prime_factors(std::int64_t n) {
  Dims factors;
  for (std::int64_t p = 2; p * p <= n; ++p) {
    for (; n % p == 0; n /= p) factors.push_back(p);
  }
  if (n > 1) factors.push_back(n);
  return factors;
}

bool needs_convolution(std::int64_t length) {
  return length > 1 && prime_factors(length).back() > kMaxPrimeRadix;
}

std::int64_t convolution_length(std::int64_t length) {
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (const std::int64_t odd : {1, 3, 5, 9}) {
    const auto twos = std::bit_ceil(static_cast<std::uint64_t>(ceil_div(2 * length - 1, odd)));
    least = std::min(least, odd * static_cast<std::int64_t>(twos));
  }
  return least;
}

const PrimitiveWith<Fourier> kFft("planar_fft", kDefinition);
const PrimitiveWith<Fourier> kRfft("planar_rfft", kDefinition);
const PrimitiveWith<Fourier> kIrfft("planar_irfft", kDefinition);

}  // namespace weft::ir
