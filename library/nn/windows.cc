// Convolution, which is a primitive, and pooling, which is composed from slices.
#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "weft/core/ops/internal.h"
#include "weft/library/nn.h"

namespace weft::nn {

using namespace detail;

namespace {

/// A window up to this wide is pooled element by element, and a wider one by doubling.
constexpr std::int64_t kMaxDirectWindow = 4;

/// Positive numbers, one for each spatial axis.
Dims per_axis(const char* what, const Dims& given, int count) {
  if ((given.size() != 1 && given.size() != count) ||
      *std::min_element(given.begin(), given.end()) < 1) {
    fail("the {} {} must be one positive number, or one for each of {} spatial axes", what,
         format_as(given), count);
  }
  return given.size() == count ? given : Dims::filled(count, given[0]);
}

/// How far `count` elements reach when they are `spacing` apart.
std::int64_t reach(std::int64_t count, std::int64_t spacing) {
  check_shape({count, spacing});
  return count == 0 ? 0 : (count - 1) * spacing + 1;
}

/// For a padding that is a name, and no widths.
bool is_same(const Padding& padding) {
  std::string name = std::get<std::string>(padding.value);
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return choose("padding", name, {"valid", "same"}) == 1;
}

/// The low and high widths for windows that reach over `window` elements.
std::pair<Dims, Dims> resolve(const Padding& padding, const Shape& extents, const Shape& window,
                              const Dims& stride) {
  const int count = extents.size();
  if (const auto* widths = std::get_if<PadWidths>(&padding.value))
    return detail::widths_for_axes(*widths, count);
  Dims low = Dims::filled(count, 0), high = low;
  if (!is_same(padding)) return {low, high};
  for (int i = 0; i < count; ++i) {
    const std::int64_t last_start = (ir::ceil_div(extents[i], stride[i]) - 1) * stride[i];
    const std::int64_t total = std::max<std::int64_t>(last_start + window[i] - extents[i], 0);
    low[i] = total / 2;
    high[i] = total - low[i];
  }
  return {low, high};
}

/// The axes before the channels.
Shape spatial_extents(const Array& x, int count) {
  return ir::subrange(x.shape(), x.ndim() - 1 - count, x.ndim() - 1);
}

/// Numbers for the spatial axes, with zeros for the others.
Dims on_all_axes(const Array& x, const Dims& spatial) {
  return ir::join(ir::join(Dims::filled(x.ndim() - 1 - spatial.size(), 0), spatial), 0);
}

/// Crops by the negative widths, and leaves zeros in their place.
Array crop(Array x, Dims& low, Dims& high) {
  for (int i = 0; i < low.size(); ++i) {
    const int axis = x.ndim() - 1 - low.size() + i;
    const std::int64_t front = std::max<std::int64_t>(-low[i], 0),
                       back = std::max<std::int64_t>(-high[i], 0);
    if (front > x.shape()[axis] - back) {
      fail("the padding {} and {} crops more than axis {} of {} has", low[i], high[i], axis,
           format_as(x.type()));
    }
    x = strict::slice_axis(x, axis, front, x.shape()[axis] - front - back);
    low[i] += front;
    high[i] += back;
  }
  return x;
}

/// Puts zeros between the elements of the spatial axes.
Array spread(const Array& x, Dims spacing) {
  for (std::int64_t& gap : spacing) --gap;
  const Dims no_margin = Dims::filled(x.ndim(), 0);
  return strict::pad(x, scalar_of(0, x.dtype()), {no_margin, no_margin, on_all_axes(x, spacing)});
}

int spatial_rank(const Array& x, const Array& kernel) {
  const int count = kernel.ndim() - 2;
  if (count < 1 || count > 3 || (x.ndim() != count + 2 && x.ndim() != count + 1)) {
    fail(
        "{} and {} must be [N, spatial..., C] and [spatial..., C / groups, O], with 1 to 3 "
        "spatial axes",
        format_as(x.type()), format_as(kernel.type()));
  }
  return count;
}

/// The widths that a name stands for in a transposed convolution. They are JAX's.
Padding around_spaced_input(const Padding& padding, const Shape& kernel, const Dims& stride,
                            const Dims& dilation) {
  if (std::holds_alternative<PadWidths>(padding.value)) return padding;
  std::vector<std::pair<std::int64_t, std::int64_t>> widths;
  for (int i = 0; i < stride.size(); ++i) {
    const std::int64_t full = reach(kernel[i], dilation[i]) - 1, total = full + stride[i] - 1;
    const std::int64_t low = std::min(full, (total + 1) / 2);
    widths.push_back(is_same(padding) ? std::pair(low, total - low)
                                      : std::pair(full, std::max(full, stride[i] - 1)));
  }
  return widths;
}

/// Reverses the taps, and swaps the channels within each group.
Array transposed_kernel(const Array& kernel, std::int64_t groups) {
  const int count = kernel.ndim() - 2;
  const Shape taps = ir::subrange(kernel.shape(), 0, count);
  const std::int64_t outputs = kernel.shape(-2), inputs = kernel.shape(-1) / groups;
  const Array grouped = kernel.reshape(ir::join(taps, {outputs, groups, inputs}));
  return flip(swapaxes(grouped, -3, -1), {.axis = Dims::range(0, count)})
      .reshape(ir::join(taps, {inputs, groups * outputs}));
}

using Combine = Array (*)(const Array& earlier, const Array& later);

/// Combines the elements of each window along one axis, from the first to the last. The program's
/// length and its work for each element grow only with the logarithm of the width.
Array pool_axis(const Array& x, int axis, std::int64_t width, std::int64_t stride,
                Combine combine) {
  if (x.shape()[axis] < width) return strict::slice_axis(x, axis, 0, 0);
  const std::int64_t count = (x.shape()[axis] - width) / stride + 1;
  // Element i of `runs` combines `length` elements from i on.
  Array runs = x, result;
  for (std::int64_t covered = 0, length = 1; covered < width;) {
    const std::int64_t remaining = (width - covered) / length;
    if (remaining % 2 == 1 || remaining <= kMaxDirectWindow) {
      const Array part = strict::slice_axis(runs, axis, covered, count, stride);
      result = covered == 0 ? part : combine(result, part);
      covered += length;
    } else {
      const std::int64_t pairs = runs.shape()[axis] - length;
      runs = combine(strict::slice_axis(runs, axis, 0, pairs),
                     strict::slice_axis(runs, axis, length, pairs));
      length *= 2;
    }
  }
  return result;
}

Array pool(const Array& x, const Shape& window, const PoolOptions& options, ir::Scalar identity,
           Combine combine) {
  const int count = window.size(), first = x.ndim() - 1 - count;
  if (count == 0 || first < 0) {
    fail("the window {} needs an array of [..., spatial..., channels], not {}", format_as(window),
         format_as(x.type()));
  }
  const Dims stride = per_axis("stride", options.stride, count);
  auto [low, high] = resolve(options.padding, spatial_extents(x, count),
                             per_axis("window", window, count), stride);
  Array result = crop(x, low, high);
  result = strict::pad(result, literal(identity),
                       {on_all_axes(x, low), on_all_axes(x, high), Dims::filled(x.ndim(), 0)});
  // The last axis goes first, so that ties are settled in row-major order.
  for (int i = count - 1; i >= 0; --i)
    result = pool_axis(result, first + i, window[i], stride[i], combine);
  return result;
}

/// `maximum`, except that one operand gets the whole derivative: the earlier, if they tie.
Array first_greatest(const Array& earlier, const Array& later) {
  if (!is_float(earlier.dtype())) return maximum(earlier, later);
  // The choice loses an earlier NaN, and a 0 after a -0, so those are added back. Adding -0 changes
  // nothing.
  const Array first = strict::stop_gradient(earlier), second = strict::stop_gradient(later);
  const Array lost = where(isnan(first), first, where(second == 0, second, -0.0));
  return where(earlier >= later, earlier, later) + lost;
}

Array sum_pool(const Array& x, const Shape& window, const PoolOptions& options) {
  return pool(x, window, options, {x.dtype(), 0},
              [](const Array& a, const Array& b) { return a + b; });
}

}  // namespace

Array conv(Operand x, Operand kernel, const ConvOptions& options) {
  return public_call("nn::conv", x.location(), [&]() -> Array {
    const int count = spatial_rank(x, kernel);
    if (x.ndim() == count + 1)
      return conv(expand_dims(std::move(x), 0), std::move(kernel), options)[0];
    const Promotion promotion(x, kernel);
    const DType dtype = float_dtype(promotion.dtype());
    Array input = spread(promotion.convert(x, dtype),
                         per_axis("input dilation", options.input_dilation, count));

    ir::Conv parameters{{},
                        kernel.shape(),
                        per_axis("stride", options.stride, count),
                        {},
                        {},
                        per_axis("dilation", options.dilation, count),
                        options.groups.value};
    Shape window;
    for (int i = 0; i < count; ++i)
      window.push_back(reach(kernel.shape()[i], parameters.dilation[i]));
    std::tie(parameters.low, parameters.high) =
        resolve(options.padding, spatial_extents(input, count), window, parameters.stride);
    input = crop(input, parameters.low, parameters.high);
    parameters.input = input.shape();
    return promotion.mark(
        bind_one(ir::kConv(std::move(parameters)), {input, promotion.convert(kernel, dtype)}));
  });
}

Array conv_transpose(Operand x, Operand kernel, const ConvTransposeOptions& options) {
  return public_call("nn::conv_transpose", x.location(), [&] {
    const int count = spatial_rank(x, kernel);
    const Dims stride = per_axis("stride", options.stride, count);
    const Dims dilation = per_axis("dilation", options.dilation, count);
    const std::int64_t groups = options.groups.value;
    const std::int64_t channels = x.shape(-1);
    if (groups < 1 || channels % groups != 0 ||
        (options.transpose_kernel ? kernel.shape(-1) != channels
                                  : kernel.shape(-2) != channels / groups)) {
      fail("{} and {} must be [N, spatial..., C] and [spatial..., {}], for {} groups", x.type(),
           kernel.type(), options.transpose_kernel ? "O / groups, C" : "C / groups, O", groups);
    }
    return conv(x, options.transpose_kernel ? transposed_kernel(kernel, groups) : Array(kernel),
                {.padding = around_spaced_input(options.padding, kernel.shape(), stride, dilation),
                 .dilation = dilation,
                 .groups = groups,
                 .input_dilation = stride});
  });
}

Array max_pool(Operand x, const Shape& window, const PoolOptions& options) {
  return public_call("nn::max_pool", x.location(), [&] {
    return weak_like(pool(x, window, options, ir::identity_of(ir::kMax, x.dtype()), first_greatest),
                     x);
  });
}

Array avg_pool(Operand x, const Shape& window, const PoolOptions& options) {
  return public_call("nn::avg_pool", x.location(), [&] {
    const DType dtype = float_dtype(x.dtype());
    const Array totals = sum_pool(in_accumulator(as_float(x)), window, options);
    const Shape one_channel = ir::join(spatial_extents(x, window.size()), 1);
    const Array one = is_default(totals) ? to_default(1) : scalar_of(1, totals.dtype());
    const Array counts = options.count_include_pad
                             ? Array(ir::product(window))
                             : sum_pool(full(one_channel, one), window, options);
    return weak_like(strict::convert(totals / counts, dtype), x);
  });
}

Padding::Padding(const char* name) : value(std::string(name)) {}
Padding::Padding(std::initializer_list<PadWidths::Pair> pairs) : value(PadWidths(pairs)) {}

}  // namespace weft::nn
