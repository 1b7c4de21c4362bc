// Discrete Fourier transforms of any length, as in `numpy.fft`. f64 and c128 give double precision,
// as do integers of 64 bits, and all other dtypes single.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft::fft {

struct Options {
  /// The length of the signal. The axis is cut, or padded with zeros, to fit.
  detail::OptionalInteger n = none;
  Axis axis = -1;
  /// Which direction divides by n: "backward", "forward", or "ortho" for both by its square root.
  std::string_view norm = "backward";
};

/// y[k], the sum of x[j] exp(-2 pi i j k / n).
Array fft(Operand x);
Array fft(Operand x, const Options& options);
/// The inverse of `fft`.
Array ifft(Operand x);
Array ifft(Operand x, const Options& options);
/// The first n / 2 + 1 coefficients of a real array. The others are their conjugates.
Array rfft(Operand x);
Array rfft(Operand x, const Options& options);
/// The inverse of `rfft`. By default n is even.
Array irfft(Operand x);
Array irfft(Operand x, const Options& options);
/// `fft` of a signal that is given by its first half, and whose other half is the conjugate of
/// that.
Array hfft(Operand x);
Array hfft(Operand x, const Options& options);
/// The inverse of `hfft`.
Array ihfft(Operand x);
Array ihfft(Operand x, const Options& options);

struct GridOptions {
  /// The `n` of each axis, or -1 for its extent.
  Axes s = none;
  Axes axes = none;
  std::string_view norm = "backward";
};

/// The same along several axes, by default the last two. The last of `axes` is the one that a real
/// transform halves.
Array fft2(Operand x);
Array fft2(Operand x, const GridOptions& options);
Array ifft2(Operand x);
Array ifft2(Operand x, const GridOptions& options);
Array rfft2(Operand x);
Array rfft2(Operand x, const GridOptions& options);
Array irfft2(Operand x);
Array irfft2(Operand x, const GridOptions& options);
/// By default along all axes, or along as many of the last as `s` has lengths.
Array fftn(Operand x);
Array fftn(Operand x, const GridOptions& options);
Array ifftn(Operand x);
Array ifftn(Operand x, const GridOptions& options);
Array rfftn(Operand x);
Array rfftn(Operand x, const GridOptions& options);
Array irfftn(Operand x);
Array irfftn(Operand x, const GridOptions& options);

/// The frequency of each coefficient of `fft`, for samples that are `d` apart.
Array fftfreq(std::int64_t n, Operand d = 1, std::optional<DType> dtype = {},
              Location location = Location::current());
/// The same for `rfft`.
Array rfftfreq(std::int64_t n, Operand d = 1, std::optional<DType> dtype = {},
               Location location = Location::current());

struct ShiftOptions {
  Axes axes = none;
};
/// Rotates the frequency 0 to the middle.
Array fftshift(Operand x);
Array fftshift(Operand x, const ShiftOptions& options);
/// Rotates it back.
Array ifftshift(Operand x);
Array ifftshift(Operand x, const ShiftOptions& options);

}  // namespace weft::fft
