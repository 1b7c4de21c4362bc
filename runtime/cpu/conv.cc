// Each op of the window family is an indirect product. A *weight* is a tap and a channel of the
// left factor.
//
//   Op           Rows           Terms          Left factor  Right factor
//   conv         output pixels  weights        input        kernel
//   conv_input   input pixels   weights        output       kernel, transposed
//   conv_kernel  weights        output pixels  input        output
#include "weft/runtime/cpu/conv.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives/taps.h"
#include "weft/runtime/cpu/indirect_product.h"

namespace weft::runtime {
namespace {

using ir::ConvPart;
using Form = IndirectProduct::Form;

/// Evenly spaced pixels or taps along one spatial axis.
struct Run {
  std::int64_t count;
  /// How far each moves the position in the left factor.
  std::int64_t move;
  std::int64_t first = 0, step = 1;

  Run part(std::int64_t begin, std::int64_t end) const {
    return {end - begin, move, first + begin * step, step};
  }
};

/// A region, along one spatial axis.
struct Band {
  Run rows, terms;
  /// Where the first row's first term lies in the left factor.
  std::int64_t origin;

  /// Those of a row's terms that lie from 0 up to `extent`, from the first to after the last.
  std::pair<std::int64_t, std::int64_t> terms_inside(std::int64_t row, std::int64_t extent) const {
    const std::int64_t at = origin + row * rows.move, move = std::abs(terms.move);
    const std::int64_t start = terms.move > 0 ? at : extent - 1 - at;
    if (start >= extent) return {};
    const std::int64_t begin = start < 0 ? (-start - 1) / move + 1 : 0;
    const std::int64_t end = std::min(terms.count, (extent - 1 - start) / move + 1);
    if (begin >= end) return {};
    return {begin, end};
  }

  /// Adds bands in which no term falls outside the left factor.
  void cut_at_borders(std::int64_t extent, std::vector<Band>& bands) const {
    for (std::int64_t row = 0, next = 1; row < rows.count; row = next++) {
      const auto inside = terms_inside(row, extent);
      while (next < rows.count && terms_inside(next, extent) == inside) ++next;
      Band band{rows.part(row, next), terms.part(inside.first, inside.second),
                origin + row * rows.move + inside.first * terms.move};
      if (band.terms.count == 0) band.origin = band.rows.move = 0;
      bands.push_back(band);
    }
  }
};

/// Input pixel i meets output pixel (i + low - t dilation) / stride at those taps t where that is
/// whole. So pixels that are a stride apart have the same taps.
Band band_of_phase(const ir::Conv& conv, int axis, std::int64_t phase) {
  const std::int64_t stride = conv.stride[axis], dilation = conv.dilation[axis];
  const std::int64_t taps = conv.kernel[axis], common = std::gcd(stride, dilation);
  const auto start_of = [&](std::int64_t tap) { return phase + conv.low[axis] - tap * dilation; };
  std::int64_t first = 0;
  while (first < taps && start_of(first) % stride != 0) ++first;
  const Run pixels{(conv.input[axis + 1] - phase - 1) / stride + 1, 1, phase, stride};
  if (first == taps) return {pixels, {0, 1}, 0};
  const std::int64_t step = stride / common;
  return {pixels,
          {(taps - first - 1) / step + 1, -dilation / common, first, step},
          start_of(first) / stride};
}

std::vector<Band> bands_along(const ir::ConvGeometry& geometry, ConvPart part, int axis) {
  const ir::Conv& conv = geometry.conv;
  const std::int64_t inputs = conv.input[axis + 1], outputs = geometry.output[axis + 1];
  std::vector<Band> bands;
  if (part == ConvPart::kInput) {
    for (std::int64_t phase = 0; phase < std::min(conv.stride[axis], inputs); ++phase) {
      band_of_phase(conv, axis, phase).cut_at_borders(outputs, bands);
    }
    return bands;
  }
  Band whole{
      {outputs, conv.stride[axis]}, {conv.kernel[axis], conv.dilation[axis]}, -conv.low[axis]};
  if (part == ConvPart::kKernel) std::swap(whole.rows, whole.terms);
  whole.cut_at_borders(inputs, bands);
  return bands;
}

/// `strides` are those of the run's axis, in the left factor and among the indices.
void add_axis(Lattice& lattice, const Run& run, Point strides) {
  lattice.origin.index += run.first * strides.index;
  if (run.count == 1) return;
  const Point step =
      run.count == 0 ? Point{0, 1} : Point{run.move * strides.left, run.step * strides.index};
  lattice.axes.push_back({run.count, step});
}

IndirectProduct as_product(const ir::ConvGeometry& geometry, ConvPart part) {
  const ir::Conv& conv = geometry.conv;
  const int axes = conv.stride.size();
  const bool is_transposed = part == ConvPart::kInput, rows_are_pixels = part != ConvPart::kKernel;
  const std::int64_t depth = is_transposed ? geometry.group_outputs : geometry.group_inputs;
  const Shape pixels = ir::subrange(is_transposed ? conv.input : geometry.output, 0, axes + 1);
  const Shape weights = ir::join(ir::subrange(conv.kernel, 0, axes), depth);
  const Dims left_strides = ir::strides_of(is_transposed ? geometry.output : conv.input);
  const Dims pixel_strides = ir::strides_of(pixels), weight_strides = ir::strides_of(weights);

  using Region = IndirectProduct::Region;
  const auto of_pixels = rows_are_pixels ? &Region::rows : &Region::terms;
  const auto of_weights = rows_are_pixels ? &Region::terms : &Region::rows;
  std::vector<Region> regions(1);
  add_axis(regions[0].*of_pixels, {pixels[0], 1}, {left_strides[0], pixel_strides[0]});
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t stride = left_strides[axis + 1];
    const std::vector<Band> bands = bands_along(geometry, part, axis);
    for (const Region& outer : std::exchange(regions, {})) {
      for (const Band& band : bands) {
        Region& region = regions.emplace_back(outer);
        region.rows.origin.left += band.origin * stride;
        add_axis(region.*of_pixels, rows_are_pixels ? band.rows : band.terms,
                 {stride, pixel_strides[axis + 1]});
        add_axis(region.*of_weights, rows_are_pixels ? band.terms : band.rows,
                 {stride, weight_strides[axis]});
      }
    }
  }
  for (Region& region : regions) add_axis(region.*of_weights, {depth, 1}, {1, 1});

  IndirectProduct product{.regions = std::move(regions),
                          .rows = ir::product(rows_are_pixels ? pixels : weights),
                          .terms = ir::product(rows_are_pixels ? weights : pixels),
                          .groups = conv.groups,
                          .columns = is_transposed ? geometry.group_inputs : geometry.group_outputs,
                          .depth = depth,
                          .form = is_transposed ? Form::kTransposed : Form::kPlain,
                          .terms_end_in_depth = rows_are_pixels};
  // With one channel each, the groups are the lanes.
  if (geometry.group_inputs == 1 && geometry.group_outputs == 1) {
    product.form = Form::kDepthwise;
    std::swap(product.groups, product.columns);
  }
  return product;
}

}  // namespace

HostFunction prepare_conv(const ir::Op& op, DType dtype, int vector_bytes) {
  detail::invariant(dtype == f32 || dtype == f64, "the runtime convolves only f32 and f64");
  const auto& conv = op.as<ir::Conv>();
  const ConvPart part = ir::computed_part(op);
  const std::int64_t inputs = ir::product(conv.input), weights = ir::product(conv.kernel);
  const std::int64_t outputs = ir::product(conv.output());

  if (inputs == 0 || weights == 0 || outputs == 0) {
    const std::int64_t zeros = part == ConvPart::kInput    ? inputs
                               : part == ConvPart::kKernel ? weights
                                                           : outputs;
    return [bytes = zeros * itemsize(dtype)](Context& /*context*/, void* const* buffers) {
      if (bytes > 0) std::memset(buffers[2], 0, bytes);
    };
  }
  return prepare_indirect_product(as_product(ir::ConvGeometry(conv), part), dtype, vector_bytes);
}

}  // namespace weft::runtime
