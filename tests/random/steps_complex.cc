// Steps on complex numbers. Their bounds are on magnitudes, and so hold for each part too.

#include <cmath>
#include <utility>

#include "tests/random/generator.h"
#include "weft/core/ops/internal.h"

namespace weft::testing {
namespace {

using detail::bind_one;
using namespace ir;

void from_parts(Generator& g) {
  const Value x = converted(g.pick(is_float), real_dtype(g.dtype(is_complex)));
  const Value y = g.pick_broadcastable(x.array.type());
  g.keep({to_complex(x.array, y.array),
          {x.bounds.limit + y.bounds.limit, x.bounds.error + y.bounds.error, 0}});
}

void to_part(Generator& g) {
  const Value z = g.pick(is_complex);
  g.keep({g.chance(0.5) ? real(z.array) : imag(z.array), {z.bounds.limit, z.bounds.error, 0}});
}

void arithmetic(Generator& g) {
  const Value z = g.pick(is_complex), w = g.pick_broadcastable(z.array.type());
  g.keep(combine(*g.one_of({&kAdd, &kSub, &kMul}),
                 z.moved_to(g.chance(0.3) ? conj(z.array) : z.array), w));
}

/// Within 1 / 2 of these centres, neither a function nor its slopes exceed 4.
void function(Generator& g) {
  static const std::pair<const ir::Primitive*, double> kCentres[] = {
      {&kSqrt, 2},  {&kExp, 0},   {&kExp2, 0}, {&kExpm1, 0}, {&kLog, 2},  {&kLog2, 2},
      {&kLog10, 2}, {&kLog1p, 0}, {&kSin, 0},  {&kCos, 0},   {&kTan, 0},  {&kAsin, 0},
      {&kAcos, 0},  {&kAtan, 0},  {&kSinh, 0}, {&kCosh, 0},  {&kTanh, 0}, {&kAsinh, 0},
      {&kAcosh, 2}, {&kAtanh, 0}, {&kDiv, 1},  {&kPow, 1}};
  const auto [primitive, centre] = g.one_of(kCentres);
  const Value z = g.pick(is_complex);
  detail::Arrays operands;
  Bounds bounds{4, 0, 0};
  for (int i = 0; i < (primitive == &kDiv || primitive == &kPow ? 2 : 1); ++i) {
    const Value operand = squeezed(i == 0 ? z : g.pick_broadcastable(z.array.type()), centre, 0.5);
    operands.push_back(operand.array);
    bounds.error += 8 * operand.bounds.error;
  }
  g.keep({bind_one(*primitive, operands), rounded(bounds, z.dtype(), 8)});
}

void move_elements(Generator& g) {
  const Value z = g.pick_filled(is_complex);
  const int axis = g.below(z.rank());
  const Array indices = g.pick({i32, {3}}).array;
  switch (g.below(5)) {
    case 0:
      return g.keep(z.moved_to(z.array.T()));
    case 1:
      return g.keep(z.moved_to(roll(flip(z.array), 1, {.axis = axis})));
    case 2:
      return g.keep(z.moved_to(take(z.array, indices, {.axis = axis, .mode = "clip"})));
    case 3:
      return g.keep({z.array.at(indices).add(z.array[0]), summed(z.bounds, 4, z.dtype())});
    default:
      return g.keep(z.moved_to(where(g.pick_broadcastable({bool_, z.shape()}).array, z.array, 0)));
  }
}

void fold(Generator& g) {
  const Value z = g.pick_filled(is_complex);
  const int axis = g.below(z.rank());
  const std::int64_t count = z.shape()[axis];
  if (g.chance(0.5)) {
    const Op op = g.chance(0.5) ? kReduceSum({{axis}}) : kCumSum({axis, g.chance(0.5)});
    return g.keep({bind_one(op, {z.array}), summed(z.bounds, count, z.dtype())});
  }
  const Value factors = near_one(z, count);
  const Op op = g.chance(0.5) ? kReduceProd({{axis}}) : kCumProd({axis, g.chance(0.5)});
  g.keep({bind_one(op, {factors.array}), multiplied(factors.bounds, count, z.dtype())});
}

void product(Generator& g) {
  const Value z = g.pick_filled(is_complex);
  const Shape shape{z.shape().back(), g.extent()};
  if (!g.fits(shape)) return;
  const Value w = g.pick({z.dtype(), shape});
  g.keep({matmul(z.array, w.array), summed(times(z.bounds, w.bounds), shape[0], z.dtype())});
}

/// Divided by the length, a transform is a mean of turned elements.
void transform(Generator& g) {
  const bool is_real = g.chance(0.3);
  const Value x = is_real ? converted(g.pick_filled(is_float), real_dtype(g.dtype(is_complex)))
                          : g.pick_filled(is_complex);
  const int axis = g.below(x.rank());
  const std::int64_t n = g.chance(0.5) ? x.shape()[axis] : g.between(1, 70);
  const fft::Options forward{n, axis, "forward"}, backward{n, axis};
  const Array y = is_real         ? fft::rfft(x.array, forward)
                  : g.chance(0.3) ? fft::fft(x.array, forward)
                  : g.chance(0.4) ? fft::ifft(x.array, backward)
                                  : fft::irfft(x.array, backward);
  g.keep({y, rounded({x.bounds.limit, x.bounds.error, 0}, x.dtype(), 8 + 4 * std::log2(n))});
}

/// Each trip takes the mean of the carry and another value.
void carry(Generator& g) {
  const Value z = g.pick(is_complex), w = g.pick(z.array.type());
  const auto step = [&](const Array& state) { return (conj(state) + w.array) * 0.5; };
  const Bounds both = either(z.bounds, w.bounds);
  const Bounds bounds = rounded({both.limit, both.error, 0}, z.dtype(), 4);
  const Array trips = g.steering(g.pick({i32, {}}).array) % 3;
  if (g.chance(0.3))
    return g.keep(
        {cond(trips == 0, step, [](const Array& state) { return -state; }, z.array), bounds});
  if (g.chance(0.5)) {
    const auto body = [&](const Array& /*trip*/, const Array& state) { return step(state); };
    return g.keep({fori_loop(0, trips, body, z.array, {.max_steps = 2}), bounds});
  }
  const auto body = [&](const Array& state) { return std::pair(step(state), state); };
  const auto [last, all] = scan(body, z.array, none, {.length = 3});
  g.keep({last, bounds});
  g.keep({all, bounds});
}

}  // namespace

void take_complex_step(Generator& g) {
  g.one_of({from_parts, to_part, to_part, arithmetic, arithmetic, function, function, move_elements,
            fold, product, transform, transform, carry})(g);
}

}  // namespace weft::testing
