#include "weft/library/fft.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/trace.h"
#include "weft/ir/fourier.h"

namespace weft::fft {

using namespace detail;

namespace {

enum class Kind : std::uint8_t { kForward, kInverse, kFromReal, kToReal };
using enum Kind;

/// One axis after the other. Only the last may be a real transform.
using Steps = std::vector<ir::Fourier>;

ir::Fourier step_for(const Array& x, int axis, OptionalInteger n, bool gives_real) {
  const std::int64_t extent = x.shape()[axis];
  const std::int64_t length = n ? *n : gives_real ? 2 * (extent - 1) : extent;
  if (length < 1) {
    fail("a transform needs at least 1 point, but would have {} along axis {} of {}", length, axis,
         x.type());
  }
  return {axis, length};
}

/// `x`, cut or padded with zeros along an axis.
Array with_extent(const Array& x, std::int64_t axis, std::int64_t extent) {
  const std::int64_t missing = extent - x.shape()[axis];
  if (missing <= 0) return strict::slice_axis(x, static_cast<int>(axis), 0, extent);
  const Dims nothing = Dims::filled(x.ndim(), 0);
  ir::Pad pad{nothing, nothing, nothing};
  pad.high[axis] = missing;
  return strict::pad(x, scalar_of(0, x.dtype()), std::move(pad));
}

/// The parts of a transform, from those of its operand.
Arrays one_step(const ir::PrimitiveWith<ir::Fourier>& primitive, ir::Fourier step, Arrays parts) {
  const std::int64_t extent = &primitive == &ir::kIrfft ? step.length / 2 + 1 : step.length;
  for (Array& part : parts) part = with_extent(part, step.axis, extent);
  return bind_all(primitive(step), parts);
}

Arrays unscaled_parts(Kind kind, const Array& x, std::span<const ir::Fourier> steps) {
  const bool is_inverse = kind == kInverse || kind == kToReal;
  Arrays parts =
      kind == kFromReal ? one_step(ir::kRfft, steps.back(), {x}) : Arrays{real(x), imag(x)};
  const std::size_t complex_steps = steps.size() - (kind == kFromReal || kind == kToReal ? 1 : 0);
  if (is_inverse) std::swap(parts[0], parts[1]);
  for (const ir::Fourier& step : steps.first(complex_steps))
    parts = one_step(ir::kFft, step, parts);
  if (is_inverse) std::swap(parts[0], parts[1]);
  return kind == kToReal ? one_step(ir::kIrfft, steps.back(), parts) : parts;
}

enum class Norm : std::uint8_t { kBackward, kOrtho, kForward };

Norm norm_named(std::string_view text) {
  return static_cast<Norm>(choose("norm", text, {"backward", "ortho", "forward"}));
}

double scale_of(Kind kind, const Steps& steps, Norm norm) {
  double points = 1;
  for (const ir::Fourier& step : steps) points *= static_cast<double>(step.length);
  if (norm == Norm::kOrtho) return 1 / std::sqrt(points);
  return (kind == kInverse || kind == kToReal) == (norm == Norm::kBackward) ? 1 / points : 1;
}

Array transformed(Kind kind, const Array& x, const Steps& steps, std::string_view norm) {
  if (kind == kFromReal) check_real(x);
  const double scale = scale_of(kind, steps, norm_named(norm));
  const auto compute = [=](std::span<const Array> signal) {
    Arrays parts = unscaled_parts(kind, signal[0], steps);
    for (Array& part : parts) part = scale == 1 ? part : part * scale;
    return kind == kToReal ? parts : Arrays{to_complex(parts[0], parts[1])};
  };
  const Array floats = in_accumulator(as_float(x)), chosen = as_chosen(floats);
  // The primitives cannot be deferred, and would cut the work in three.
  const SiteScope at_once(current_site());
  const Array result = in_one_program(x.size(), [&] { return compute({&chosen, 1}); }).front();
  return weak_like(is_default(floats) ? made_by(result, {&floats, 1}, compute) : result, x);
}

Array along_one(const char* name, Kind kind, const Operand& x, const Options& options) {
  return public_call(name, x.location(), [&] {
    const int axis = normalize_axis(options.axis, x.type());
    return transformed(kind, x, {step_for(x, axis, options.n, kind == kToReal)}, options.norm);
  });
}

Array along_many(const char* name, Kind kind, const Operand& x, const GridOptions& options) {
  return public_call(name, x.location(), [&] {
    const std::optional<Dims>& lengths = options.s.list();
    const Dims last_axes = Dims::range(lengths ? -lengths->size() : -x.ndim(), 0);
    const Dims axes = normalize_axes(options.axes.list().value_or(last_axes), x.type());
    if (lengths && lengths->size() != axes.size()) {
      fail("the lengths {} must be as many as the axes {}", *lengths, axes);
    }
    if (axes.empty() && (kind == kFromReal || kind == kToReal)) {
      fail("a real transform of {} needs an axis", x.type());
    }
    Steps steps;
    for (int i = 0; i < axes.size(); ++i) {
      const auto axis = static_cast<int>(axes[i]);
      OptionalInteger n = none;
      if (lengths) n = (*lengths)[i] == -1 ? x.shape(axis) : (*lengths)[i];
      steps.push_back(step_for(x, axis, n, kind == kToReal && i + 1 == axes.size()));
    }
    return transformed(kind, x, steps, options.norm);
  });
}

Array along_two(const char* name, Kind kind, const Operand& x, GridOptions options) {
  if (!options.axes.list()) options.axes = {-2, -1};
  return along_many(name, kind, x, options);
}

/// The options for the transform in the other direction that has the same scale.
Options reversed(Options options) {
  const Norm norm = norm_named(options.norm);
  if (norm != Norm::kOrtho) options.norm = norm == Norm::kBackward ? "forward" : "backward";
  return options;
}

/// The first `count` frequencies. Those from `first_negative` on are less than 0.
Array frequencies(std::int64_t n, std::int64_t count, std::int64_t first_negative, const Operand& d,
                  std::optional<DType> dtype) {
  if (n < 1) fail("a transform needs at least 1 point, not {}", n);
  if (d.ndim() != 0) fail("the spacing must be a scalar, not {}", d.type());
  if (dtype && !is_inexact(*dtype)) fail("the dtype must be a float, not {}", *dtype);
  check_real(d);
  const auto in_f64 = [=](std::span<const Array> spacing) {
    const Array k = strict::iota(f64, count, 0);
    return Arrays{where(k < first_negative, k, k - n) / (n * spacing[0].astype(f64))};
  };
  const Array spacing = d;
  const Array exact = in_f64({&spacing, 1}).front();
  if (dtype) return exact.astype(*dtype);
  if (!d.is_weak() && !is_default(d))
    return exact.astype(accumulator_dtype(float_dtype(d.dtype())));
  return made_by(exact.astype(f32), {&spacing, 1}, in_f64);
}

Array shifted(const char* name, const Operand& x, const Axes& axes, int direction) {
  return public_call(name, x.location(), [&] {
    Array result = unborrowed(x);
    for (const std::int64_t axis : selected_axes(axes, x.type())) {
      result = roll(result, direction * (x.shape()[axis] / 2), {.axis = axis});
    }
    return result;
  });
}

}  // namespace

Array fft(Operand x, const Options& options) { return along_one("fft::fft", kForward, x, options); }
Array ifft(Operand x, const Options& options) {
  return along_one("fft::ifft", kInverse, x, options);
}
Array rfft(Operand x, const Options& options) {
  return along_one("fft::rfft", kFromReal, x, options);
}
Array irfft(Operand x, const Options& options) {
  return along_one("fft::irfft", kToReal, x, options);
}

Array fft2(Operand x, const GridOptions& options) {
  return along_two("fft::fft2", kForward, x, options);
}
Array ifft2(Operand x, const GridOptions& options) {
  return along_two("fft::ifft2", kInverse, x, options);
}
Array rfft2(Operand x, const GridOptions& options) {
  return along_two("fft::rfft2", kFromReal, x, options);
}
Array irfft2(Operand x, const GridOptions& options) {
  return along_two("fft::irfft2", kToReal, x, options);
}

Array fftn(Operand x, const GridOptions& options) {
  return along_many("fft::fftn", kForward, x, options);
}
Array ifftn(Operand x, const GridOptions& options) {
  return along_many("fft::ifftn", kInverse, x, options);
}
Array rfftn(Operand x, const GridOptions& options) {
  return along_many("fft::rfftn", kFromReal, x, options);
}
Array irfftn(Operand x, const GridOptions& options) {
  return along_many("fft::irfftn", kToReal, x, options);
}

Array hfft(Operand x, const Options& options) {
  return public_call("fft::hfft", x.location(), [&] { return irfft(conj(x), reversed(options)); });
}

Array ihfft(Operand x, const Options& options) {
  return public_call("fft::ihfft", x.location(), [&] { return conj(rfft(x, reversed(options))); });
}

Array fftfreq(std::int64_t n, Operand d, std::optional<DType> dtype, Location location) {
  return public_call("fft::fftfreq", location,
                     [&] { return frequencies(n, n, n - n / 2, d, dtype); });
}

Array rfftfreq(std::int64_t n, Operand d, std::optional<DType> dtype, Location location) {
  return public_call("fft::rfftfreq", location,
                     [&] { return frequencies(n, n / 2 + 1, n, d, dtype); });
}

Array fftshift(Operand x, const ShiftOptions& options) {
  return shifted("fft::fftshift", x, options.axes, 1);
}
Array ifftshift(Operand x, const ShiftOptions& options) {
  return shifted("fft::ifftshift", x, options.axes, -1);
}

Array fft(Operand x) { return fft(std::move(x), {}); }
Array ifft(Operand x) { return ifft(std::move(x), {}); }
Array rfft(Operand x) { return rfft(std::move(x), {}); }
Array irfft(Operand x) { return irfft(std::move(x), {}); }
Array hfft(Operand x) { return hfft(std::move(x), {}); }
Array ihfft(Operand x) { return ihfft(std::move(x), {}); }
Array fft2(Operand x) { return fft2(std::move(x), {}); }
Array ifft2(Operand x) { return ifft2(std::move(x), {}); }
Array rfft2(Operand x) { return rfft2(std::move(x), {}); }
Array irfft2(Operand x) { return irfft2(std::move(x), {}); }
Array fftn(Operand x) { return fftn(std::move(x), {}); }
Array ifftn(Operand x) { return ifftn(std::move(x), {}); }
Array rfftn(Operand x) { return rfftn(std::move(x), {}); }
Array irfftn(Operand x) { return irfftn(std::move(x), {}); }
Array fftshift(Operand x) { return fftshift(std::move(x), {}); }
Array ifftshift(Operand x) { return ifftshift(std::move(x), {}); }

}  // namespace weft::fft
