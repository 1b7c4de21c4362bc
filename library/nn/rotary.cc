// Rotary positions. If queries and keys are both turned, their products depend on positions only
// through the distance between them.
#include <utility>

#include "weft/library/nn.h"
#include "weft/library/nn/on_floats.h"

namespace weft::nn {

using namespace detail;

namespace {

void check_heads(const Array& x) {
  if (x.ndim() < 3) fail("{} must be [..., position, head, feature]", x.type());
}

/// In f64, since an f32 angle of 100,000 is off by 0.004.
Array frequencies_for(const Array& x, const RotaryOptions& options) {
  const std::int64_t pairs = x.shape(-1) / 2;
  if (const std::optional<Array>& given = options.frequencies) {
    check_real(*given);
    if (given->ndim() != 1 || given->size() > pairs) {
      fail("the frequencies {} must be a vector with at most one for each pair of features of {}",
           given->type(), x.type());
    }
    return given->astype(f64);
  }
  if (x.shape(-1) % 2 != 0) fail("{} must have an even number of features", x.type());
  if (!(options.base > 0)) fail("the base must be positive, not {}", options.base);
  return pow(options.base, arange(pairs, f64) / -pairs);
}

/// Turns all features, by an angle for each pair.
Array turned(const Array& x, const Array& angles, bool interleaved) {
  const int last = x.ndim() - 1, axis = interleaved ? last + 1 : last;
  const Shape pairs = ir::join(ir::subrange(x.shape(), 0, last), angles.shape(-1));
  const Arrays parts = unstack(x.reshape(ir::inserted(pairs, axis, 2)), {.axis = axis});
  const Array cosine = with_weakness(cos(angles), true), sine = with_weakness(sin(angles), true);
  const Arrays results{parts[0] * cosine - parts[1] * sine, parts[1] * cosine + parts[0] * sine};
  return stack(results, {.axis = axis}).reshape(x.shape());
}

}  // namespace

Array rotary(Operand x, Operand positions, const RotaryOptions& options) {
  return public_call("nn::rotary", x.location(), [&] {
    check_heads(x);
    check_real(positions);
    const int last = x.ndim() - 1;
    const Shape rows = ir::subrange(x.shape(), 0, last - 1);
    if (ir::broadcast_shapes(positions.shape(), rows) != rows) {
      fail("the positions {} must broadcast to the axes of {} before its heads and features",
           positions.type(), x.type());
    }
    const Array angles = expand_dims(positions.astype(f64), {-2, -1}) * frequencies_for(x, options);
    const Promotion own = Promotion().add(x);
    const Array wide = widened(x, own);
    const std::int64_t count = 2 * angles.shape(-1), rest = x.shape(last) - count;
    const Array first =
        turned(strict::slice_axis(wide, last, 0, count), angles, options.interleaved);
    if (rest == 0) return rounded(first, own);
    return rounded(
        concatenate({first, strict::slice_axis(wide, last, count, rest)}, {.axis = last}), own);
  });
}

Array rotary(Operand x, const RotaryOptions& options) {
  return public_call("nn::rotary", x.location(), [&] {
    check_heads(x);
    return rotary(x, arange(x.shape(-3)), options);
  });
}

}  // namespace weft::nn
