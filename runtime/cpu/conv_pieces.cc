#include "weft/runtime/cpu/conv_pieces.h"

#include <algorithm>
#include <numeric>

#include "weft/ir/dims.h"
#include "weft/ir/eval/walk.h"

namespace weft::runtime {
namespace {

std::int64_t offset_of(const Dims& position, const Shape& shape) {
  const Dims strides = ir::strides_of(shape);
  return std::inner_product(position.begin(), position.end(), strides.begin(), std::int64_t{0});
}

}  // namespace

std::vector<ConvPieces> ConvPieces::of(const ir::Conv& whole) {
  const Shape output = whole.output();
  const auto pixels_after = [&](int axis) {
    return ir::product(ir::subrange(output, axis + 1, output.size() - 1));
  };
  int axis = 0;
  while (pixels_after(axis) > kMaxPixels) ++axis;
  const std::int64_t extent = output[axis];
  const std::int64_t length =
      ir::ceil_div(extent, ir::ceil_div(extent, kMaxPixels / pixels_after(axis)));
  std::vector<ConvPieces> kinds = {{whole, {axis, 0, length, extent / length}}};
  if (const std::int64_t rest = extent % length; rest > 0) {
    kinds.push_back({whole, {axis, extent - rest, rest, 1}});
  }
  return kinds;
}

ConvPieces::ConvPieces(const ir::Conv& whole, Cut cut)
    : whole_(whole), conv_(whole), output_(whole.output()), cut_(cut) {
  conv_.input[0] = cut.axis == 0 ? cut.length : 1;
  if (cut.axis == 0) return;
  // The copy of the input has the padding in it, so that pieces at the borders are like the rest.
  for (int i = 0; i < whole.stride.size(); ++i) {
    const int axis = i + 1;
    const std::int64_t pixels = axis < cut.axis ? 1 : axis == cut.axis ? cut.length : output_[axis];
    conv_.input[axis] =
        (pixels - 1) * whole.stride[i] + (whole.kernel[i] - 1) * whole.dilation[i] + 1;
    conv_.low[i] = conv_.high[i] = 0;
  }
}

std::int64_t ConvPieces::count() const {
  return ir::product(ir::subrange(output_, 0, cut_.axis)) * cut_.count;
}

Dims ConvPieces::corner_of(std::int64_t piece) const {
  Dims corner = Dims::filled(output_.size(), 0);
  corner[cut_.axis] = cut_.first + piece % cut_.count * cut_.length;
  piece /= cut_.count;
  for (int axis = cut_.axis - 1; axis >= 0; --axis) {
    corner[axis] = piece % output_[axis];
    piece /= output_[axis];
  }
  return corner;
}

void ConvPieces::copy_input(const Dims& corner, float* whole_input, float* own) const {
  Shape box = conv_.input;
  Dims from = corner, to = Dims::filled(box.size(), 0);
  for (int i = 0; i < whole_.stride.size(); ++i) {
    const int axis = i + 1;
    const std::int64_t start = corner[axis] * whole_.stride[i] - whole_.low[i];
    from[axis] = std::max<std::int64_t>(start, 0);
    to[axis] = from[axis] - start;
    box[axis] = std::min(start + box[axis], whole_.input[axis]) - from[axis];
  }
  if (box != conv_.input) std::fill_n(own, ir::product(conv_.input), 0.F);
  if (std::ranges::min(box) <= 0) return;
  ir::copy_strided(f32, box,
                   {whole_input + offset_of(from, whole_.input), ir::strides_of(whole_.input)},
                   {own + offset_of(to, conv_.input), ir::strides_of(conv_.input)});
}

ConvPieces::Operands ConvPieces::operands(std::int64_t piece, Operands whole, void* scratch) const {
  const Dims corner = corner_of(piece);
  auto* const input = static_cast<float*>(whole.input);
  float* const output = static_cast<float*>(whole.output) + offset_of(corner, output_);
  if (cut_.axis == 0) return {input + offset_of(corner, whole_.input), output};
  copy_input(corner, input, static_cast<float*>(scratch));
  return {scratch, output};
}

std::int64_t ConvPieces::scratch_bytes() const {
  return cut_.axis == 0 ? 0 : ir::product(conv_.input) * itemsize(f32);
}

}  // namespace weft::runtime
