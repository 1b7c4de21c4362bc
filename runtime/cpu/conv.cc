#include "weft/runtime/cpu/conv.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives/taps.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/conv_pieces.h"
#include "weft/runtime/cpu/matmul.h"
#include "weft/runtime/cpu/onednn.h"
#include "weft/runtime/cpu/patches.h"
#include "weft/runtime/cpu/sum_of_parts.h"

namespace weft::runtime {
namespace {

using ir::ConvArrays;
using ir::ConvPart;
using OnednnLayout = dnnl::memory::desc;

constexpr auto kF32 = dnnl::memory::data_type::f32;

dnnl::memory::dims list_of(const Dims& dims) { return {dims.begin(), dims.end()}; }

/// Describes a dense array to oneDNN, which numbers its axes in the given order.
OnednnLayout onednn_layout(const Shape& shape, const Dims& order) {
  return {list_of(ir::pick(shape, order)), kF32, list_of(ir::pick(ir::strides_of(shape), order))};
}

/// oneDNN's order is [N, C, spatial...].
OnednnLayout image_layout(const Shape& shape) {
  const int channels = shape.size() - 1;
  return onednn_layout(shape, ir::join({0, channels}, Dims::range(1, channels)));
}

/// oneDNN's order is [groups, O / groups, C / groups, spatial...], with no axis for one group.
OnednnLayout kernel_layout(const ir::Conv& conv) {
  const int axes = conv.stride.size();
  const Dims spatial = Dims::range(0, axes);
  if (conv.groups == 1) return onednn_layout(conv.kernel, ir::join({axes + 1, axes}, spatial));
  const Shape split = ir::join(ir::subrange(conv.kernel, 0, axes + 1),
                               {conv.groups, conv.kernel.back() / conv.groups});
  return onednn_layout(split, ir::join({axes + 1, axes + 2, axes}, spatial));
}

/// Images stay as they are, and oneDNN picks the layout of the kernel. Empty if it has no code.
dnnl::primitive_desc_base describe(const ir::Conv& conv, ConvPart part) {
  const OnednnLayout input = image_layout(conv.input), output = image_layout(conv.output());
  const OnednnLayout kernel(kernel_layout(conv).get_dims(), kF32, dnnl::memory::format_tag::any);
  const auto stride = list_of(conv.stride), low = list_of(conv.low), high = list_of(conv.high);
  dnnl::memory::dims gaps = list_of(conv.dilation);
  for (auto& gap : gaps) --gap;

  const detail::LibraryTeam team;
  const dnnl::engine& engine = onednn_engine();
  const dnnl::primitive_attr attributes = onednn_attributes();
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  constexpr bool kAllowEmpty = true;
  dnnl::convolution_forward::primitive_desc forward(engine, dnnl::prop_kind::forward_training,
                                                    kDirect, input, kernel, output, stride, gaps,
                                                    low, high, attributes, kAllowEmpty);
  if (part == ConvPart::kOutput || !forward) return std::move(forward);
  if (part == ConvPart::kInput) {
    return dnnl::convolution_backward_data::primitive_desc(engine, kDirect, input, kernel, output,
                                                           stride, gaps, low, high, forward,
                                                           attributes, kAllowEmpty);
  }
  return dnnl::convolution_backward_weights::primitive_desc(engine, kDirect, input, kernel, output,
                                                            stride, gaps, low, high, forward,
                                                            attributes, kAllowEmpty);
}

ConvArrays<int> roles_of(ConvPart part) {
  if (part == ConvPart::kOutput) return {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
  if (part == ConvPart::kInput) return {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST};
  return {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST};
}

/// A convolution, and the copy of the kernel into or out of the layout that it wants.
class OnednnConvolution {
 public:
  OnednnConvolution(const ir::Conv& conv, ConvPart part)
      : computes_kernel_(part == ConvPart::kKernel),
        roles_(roles_of(part)),
        convolve_(describe(conv, part)),
        packed_(convolve_.layout(roles_.kernel)),
        repack_(computes_kernel_ ? describe_copy(packed_, kernel_layout(conv))
                                 : describe_copy(kernel_layout(conv), packed_)) {}

  void operator()(ConvArrays<void*> arrays) const {
    const auto buffer = Buffer::allocate(packed_bytes());
    void* packed = buffer->data();
    if (!computes_kernel_) repack(arrays.kernel, packed);
    convolve_(
        {{roles_.input, arrays.input}, {roles_.kernel, packed}, {roles_.output, arrays.output}});
    if (computes_kernel_) repack(packed, arrays.kernel);
  }

  std::int64_t packed_bytes() const { return static_cast<std::int64_t>(packed_.get_size()); }
  void repack(void* from, void* to) const { repack_({{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}); }
  /// It takes the kernel packed.
  const OnednnPrimitive& primitive() const { return convolve_; }

 private:
  static dnnl::reorder::primitive_desc describe_copy(const OnednnLayout& from,
                                                     const OnednnLayout& to) {
    return {onednn_engine(), from, onednn_engine(), to, onednn_attributes()};
  }

  bool computes_kernel_;
  ConvArrays<int> roles_;
  OnednnPrimitive convolve_;
  OnednnLayout packed_;
  OnednnPrimitive repack_;
};

ConvArrays<void*> arrays_of(ConvPart part, void* const* buffers) {
  return ConvArrays<void*>::of(part, buffers[0], buffers[1], buffers[2]);
}

std::shared_ptr<PlanPerTeam<OnednnConvolution>> plans_for(const ir::Conv& conv, ConvPart part) {
  return std::make_shared<PlanPerTeam<OnednnConvolution>>(
      [conv, part] { return OnednnConvolution(conv, part); });
}

/// Computes the packed kernels of pieces, for one thread at a time.
ComputePart piece_convolver(const ConvPieces& pieces, const OnednnConvolution& plan,
                            ConvArrays<void*> arrays) {
  return [&pieces, arrays, call = OnednnCall(plan.primitive()),
          scratch = Buffer::allocate(pieces.scratch_bytes())](std::int64_t piece,
                                                              float* kernel) mutable {
    const ConvArrays<int> roles = roles_of(ConvPart::kKernel);
    const auto [input, output] =
        pieces.operands(piece, {arrays.input, arrays.output}, scratch->data());
    call({{roles.input, input}, {roles.kernel, kernel}, {roles.output, output}});
  };
}

/// Writes the sum of the pieces' kernels.
void sum_pieces(const ConvPieces& pieces, PlanPerTeam<OnednnConvolution>& plans,
                ConvArrays<void*> arrays) {
  // A piece with a small kernel is too little work for a team, and its sums take little memory.
  constexpr std::int64_t kMaxWeightsPerThread = 1 << 18;
  const bool shares_out =
      pieces.count() >= team_size() && ir::product(pieces.conv().kernel) <= kMaxWeightsPerThread;
  const int threads_per_piece = shares_out ? 1 : team_size();
  const OnednnConvolution& plan = [&]() -> const OnednnConvolution& {
    const TeamScope team(threads_per_piece);
    return plans.get();
  }();

  const Parts parts{pieces.count(), plan.packed_bytes() / itemsize(f32)};
  const auto packed = Buffer::allocate(plan.packed_bytes());
  auto* const sums = static_cast<float*>(packed->data());
  if (shares_out) {
    sum_side_by_side(parts, [&] { return piece_convolver(pieces, plan, arrays); }, sums);
  } else {
    sum_in_turn(parts, piece_convolver(pieces, plan, arrays), sums);
  }
  const TeamScope team(threads_per_piece);
  plan.repack(sums, arrays.kernel);
}

/// oneDNN would add the terms of all pixels one after the other.
std::optional<HostFunction> kernel_in_pieces(const ir::Conv& conv) {
  std::vector<std::pair<ConvPieces, std::shared_ptr<PlanPerTeam<OnednnConvolution>>>> kinds;
  for (const ConvPieces& pieces : ConvPieces::of(conv)) {
    if (!is_optimised(describe(pieces.conv(), ConvPart::kKernel))) return std::nullopt;
    kinds.emplace_back(pieces, plans_for(pieces.conv(), ConvPart::kKernel));
  }
  return [kinds, weights = ir::product(conv.kernel)](Context& /*context*/, void* const* buffers) {
    const auto sum_kind = [&](std::int64_t kind, float* kernel) {
      sum_pieces(kinds[kind].first, *kinds[kind].second, {buffers[0], kernel, buffers[1]});
    };
    sum_in_turn({std::ssize(kinds), weights}, sum_kind, static_cast<float*>(buffers[2]));
  };
}

std::optional<HostFunction> on_onednn(const ir::Conv& conv, ConvPart part,
                                      const HostFunction& by_patches) {
  // oneDNN counts within an image or a kernel in 32 bits.
  const auto image_bytes = [](const Shape& images) { return 4 * ir::product(images) / images[0]; };
  const std::int64_t weights = ir::product(conv.kernel);
  if (!std::in_range<int>(
          std::max({image_bytes(conv.input), image_bytes(conv.output()), 4 * weights}))) {
    return std::nullopt;
  }
  if (part == ConvPart::kKernel && ir::ConvGeometry(conv).output_pixels > ConvPieces::kMaxPixels) {
    return kernel_in_pieces(conv);
  }
  if (!is_optimised(describe(conv, part))) return std::nullopt;
  return [plans = plans_for(conv, part), part, weights, by_patches](Context& context,
                                                                    void* const* buffers) {
    const ConvArrays<void*> arrays = arrays_of(part, buffers);
    // oneDNN may pad the cotangent with zeros, which would spread a NaN or an infinite weight.
    if (part == ConvPart::kInput &&
        !ir::all_finite(static_cast<const float*>(arrays.kernel), weights)) {
      return by_patches(context, buffers);
    }
    plans->get()(arrays);
  };
}

}  // namespace

bool sums_taps_apart(const ir::Op& op) {
  // With more channels oneDNN fills its vectors, and is the faster even in parts.
  constexpr std::int64_t kMaxInputs = 32, kMaxTaps = 64;
  const ir::ConvGeometry geometry(op.as<ir::Conv>());
  return op.is(ir::kConvInput) && geometry.taps * geometry.group_outputs > kMaxLibraryTerms &&
         geometry.group_inputs <= kMaxInputs && geometry.taps <= kMaxTaps &&
         geometry.group_outputs <= kPartTerms;
}

HostFunction prepare_conv(const ir::Op& op, DType dtype) {
  detail::invariant(dtype == f32 || dtype == f64, "the libraries convolve only f32 and f64");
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
  const auto patches_on = [&](MatrixLibrary library) -> HostFunction {
    return [=, geometry = ir::ConvGeometry(conv)](Context& /*context*/, void* const* buffers) {
      convolve_patches(geometry, part, dtype, library, arrays_of(part, buffers));
    };
  };
  HostFunction by_patches = patches_on(MatrixLibrary::kOpenblas);
  if (dtype != f32) return by_patches;
  if (sums_taps_apart(op)) {
    return on_onednn_while_it_lasts([&] { return patches_on(MatrixLibrary::kOnednn); }, by_patches);
  }
  return on_onednn_while_it_lasts([&] { return on_onednn(conv, part, by_patches); }, by_patches);
}

}  // namespace weft::runtime
