// The rules for products, convolutions, FFTs and solves.
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/fourier.h"
#include "weft/ir/primitives/dot.h"
#include "weft/lowering/passes/wide_products.h"
#include "weft/lowering/stablehlo/print.h"

namespace weft::lowering::stablehlo {
namespace {

/// Adds a product or a convolution. By default a TPU would round f32 operands to bf16, and halves
/// might be summed as halves.
Tensor add_products(Writer& out, Operation operation, const ir::Type& result) {
  operation.attributes +=
      ", precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";
  const DType sums = is_half(result.dtype) ? f32 : result.dtype;
  return out.convert(out.add(operation, {sums, result.shape}), result.dtype);
}

Dims positions_in(const Dims& list, const Dims& labels) {
  return detail::each(labels, [&](std::int64_t label) { return ir::position(list, label); });
}

/// StableHLO's result has the batch axes, then the others of `lhs`, and then those of `rhs`.
Tensors print_dot(const Printing& p) {
  const auto& dot = p.op.as<ir::Dot>();
  const ir::DotRoles roles(dot, p.operands[0].type.shape, p.operands[1].type.shape);
  const Dims shared = ir::join(roles.batch, roles.k);
  const auto own = [&](const Dims& labels) {
    return ir::drop(labels, positions_in(labels, shared));
  };
  const Dims labels = ir::join(roles.batch, ir::join(own(dot.lhs), own(dot.rhs)));
  const std::string attributes = fmt::format(
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {}, "
      "rhs_batching_dimensions = {}, lhs_contracting_dimensions = {}, "
      "rhs_contracting_dimensions = {}>",
      list_text(positions_in(dot.lhs, roles.batch)), list_text(positions_in(dot.rhs, roles.batch)),
      list_text(positions_in(dot.lhs, roles.k)), list_text(positions_in(dot.rhs, roles.k)));
  const Tensor product = add_products(p.out, {"dot_general", p.operands, attributes},
                                      {p.results[0].dtype, roles.result.extents(labels)});
  return {p.out.transpose(product, positions_in(labels, dot.result))};
}

// Convolutions. StableHLO has one for all three, which may spread out the elements of either
// operand.

struct Convolution {
  /// The roles of the axes of the operands and the result, with {0} for the spatial ones.
  const char* layouts;
  Dims strides, low, high, lhs_dilation, rhs_dilation;
  std::int64_t groups = 1;
};

Tensors convolve(const Printing& p, const Tensors& operands, const Convolution& c) {
  const Dims spatial = Dims::range(0, c.strides.size());
  const std::string axes = fmt::to_string(fmt::join(spatial.begin(), spatial.end(), ", "));
  const std::string attributes = fmt::format(
      "dimension_numbers = #stablehlo.conv<{}>, window_strides = {}, padding = {}, "
      "lhs_dilation = {}, rhs_dilation = {}, feature_group_count = {} : i64, "
      "batch_group_count = 1 : i64",
      fmt::format(fmt::runtime(c.layouts), axes), array_text(c.strides),
      padding_text(c.low, c.high), array_text(c.lhs_dilation), array_text(c.rhs_dilation),
      c.groups);
  return {add_products(p.out, {"convolution", operands, attributes}, p.results[0])};
}

Dims no_steps(const ir::Conv& conv) { return Dims::filled(conv.stride.size(), 1); }

/// From the first of so many elements to the last.
std::int64_t span_of(std::int64_t count, std::int64_t step) { return (count - 1) * step; }

Tensors print_conv(const Printing& p) {
  const auto& conv = p.op.as<ir::Conv>();
  return convolve(p, p.operands,
                  {"[b, {0}, f]x[{0}, i, o]->[b, {0}, f]", conv.stride, conv.low, conv.high,
                   no_steps(conv), conv.dilation, conv.groups});
}

/// [spatial..., C / groups, O] becomes [spatial backwards..., C, O / groups].
Tensor mirrored_kernel(Writer& out, const Tensor& kernel, const ir::Conv& conv) {
  const int axes = conv.stride.size();
  const Shape taps = ir::subrange(conv.kernel, 0, axes);
  const std::int64_t group_outputs = conv.kernel.back() / conv.groups;
  Tensor turned = kernel;
  if (conv.groups > 1) {
    turned = out.reshape(turned, ir::join(taps, {conv.kernel[axes], conv.groups, group_outputs}));
    turned = out.transpose(turned, ir::join(Dims::range(0, axes), {axes + 1, axes, axes + 2}));
    turned = out.reshape(turned, ir::join(taps, {conv.input.back(), group_outputs}));
  }
  return out.reverse(turned, Dims::range(0, axes));
}

Tensors print_conv_input(const Printing& p) {
  const auto& conv = p.op.as<ir::Conv>();
  const Shape output = conv.output();
  Dims low, high;
  for (int i = 0; i < conv.stride.size(); ++i) {
    low.push_back(span_of(conv.kernel[i], conv.dilation[i]) - conv.low[i]);
    high.push_back(conv.input[i + 1] - 1 + conv.low[i] - span_of(output[i + 1], conv.stride[i]));
  }
  return convolve(p, {p.operands[0], mirrored_kernel(p.out, p.operands[1], conv)},
                  {"[b, {0}, f]x[{0}, o, i]->[b, {0}, f]", no_steps(conv), low, high, conv.stride,
                   conv.dilation, conv.groups});
}

/// The output slides over the input, and the batch is summed as channels are. There is one group.
Tensors print_conv_kernel(const Printing& p) {
  const auto& conv = p.op.as<ir::Conv>();
  const Shape output = conv.output();
  Dims high;
  for (int i = 0; i < conv.stride.size(); ++i) {
    high.push_back(span_of(conv.kernel[i], conv.dilation[i]) +
                   span_of(output[i + 1], conv.stride[i]) + 1 - conv.input[i + 1] - conv.low[i]);
  }
  return convolve(p, p.operands,
                  {"[f, {0}, b]x[i, {0}, o]->[{0}, b, f]", conv.dilation, conv.low, high,
                   no_steps(conv), conv.stride});
}

// FFTs. StableHLO's take complex numbers, and go along the last axis.

/// Zeros in place of the imaginary parts that `planar_irfft` does not read.
Tensor without_unread_parts(Writer& out, const Tensor& im, const ir::Fourier& fourier) {
  const ir::Type positions{i32, im.type.shape};
  const Tensor k = out.iota(positions, fourier.axis);
  const Tensor middle = out.filled(positions, std::ceil(static_cast<double>(fourier.length) / 2));
  const Tensor is_read = out.add(
      {"and", {out.compare(out.filled(positions, 0), "LT", k), out.compare(k, "LT", middle)}});
  return out.add({"select", {is_read, im, out.filled(im.type, 0)}}, im.type);
}

Tensors print_fourier(const Printing& p) {
  const auto& fourier = p.op.as<ir::Fourier>();
  const ir::Type& part = p.results[0];
  const bool gives_real = p.op.is(ir::kIrfft);
  Tensor x = p.operands[0];
  if (!p.op.is(ir::kRfft)) {
    const Tensor im =
        gives_real ? without_unread_parts(p.out, p.operands[1], fourier) : p.operands[1];
    x = p.out.add({"complex", {x, im}}, {complex_dtype(part.dtype), x.type.shape});
  }
  const Dims order = ir::join(ir::drop(Dims::range(0, part.rank()), fourier.axis), fourier.axis);
  const std::string attributes = fmt::format("fft_type = #stablehlo<fft_type {}>, fft_length = {}",
                                             gives_real           ? "IRFFT"
                                             : p.op.is(ir::kRfft) ? "RFFT"
                                                                  : "FFT",
                                             array_text(fourier.length));
  const ir::Type type{gives_real ? part.dtype : complex_dtype(part.dtype),
                      ir::pick(part.shape, order)};
  const Tensor y =
      p.out.transpose(p.out.add({"fft", {p.out.transpose(x, order)}, attributes}, type),
                      ir::inverse_permutation(order));
  if (!gives_real) return {p.out.add({"real", {y}}, part), p.out.add({"imag", {y}}, part)};
  return {p.out.add({"multiply", {y, p.out.filled(part, static_cast<double>(fourier.length))}})};
}

// Solves.

Tensors print_cholesky(const Printing& p) {
  return {p.out.add({"cholesky", p.operands, "lower = true"})};
}

Tensors print_triangular_solve(const Printing& p) {
  const auto& solve = p.op.as<ir::Solve>();
  const Tensor &a = p.operands[0], &b = p.operands[1];
  Shape matrices = b.type.shape;
  matrices[matrices.size() - 1] = a.type.shape.back();
  const std::string attributes = fmt::format(
      "left_side = true, lower = {}, unit_diagonal = {}, transpose_a = #stablehlo<transpose {}>",
      solve.lower, solve.unit_diagonal, solve.transpose ? "TRANSPOSE" : "NO_TRANSPOSE");
  return p.out.add_all({"triangular_solve", {p.out.broadcast(a, matrices), b}, attributes},
                       p.results);
}

}  // namespace

void add_linear_rules(PrintRules& rules) {
  rules.add({
      {ir::kDot, print_dot},
      {ir::kConv, print_conv},
      {ir::kConvInput, print_conv_input},
      {ir::kConvKernel, print_conv_kernel},
      {ir::kFft, print_fourier},
      {ir::kRfft, print_fourier},
      {ir::kIrfft, print_fourier},
      {ir::kCholesky, print_cholesky},
      {ir::kTriangularSolve, print_triangular_solve},
  });
}

}  // namespace weft::lowering::stablehlo
