// Steps through the library and the transformations, for the primitives that only they bind.

#include <cstdint>
#include <utility>

#include "tests/random/generator.h"
#include "weft/core/ops/internal.h"
#include "weft/transforms/staging/bind_solve.h"

namespace weft::testing {
namespace {

/// `linalg::solve`, for some sizes as the solution of an equation that captures its operands.
Array solved(const Array& a, const Array& b) {
  const auto apply = [&](Array x) { return matmul(a, x); };
  if (a.shape(-1) == 2) {
    return custom_linear_solve(apply, b, [&](auto, Array v) { return linalg::solve(a, v); });
  }
  if (a.shape(-1) != 3) return linalg::solve(a, b);
  const auto inverse_of = [](const Array& matrix) {
    return
        [=](std::span<const Array> in) { return detail::Arrays{linalg::solve(matrix, in.back())}; };
  };
  const auto equation = [&](std::span<const Array> x) { return detail::Arrays{apply(x[0]) - b}; };
  return detail::bind_root(
      {inverse_of(a), equation, inverse_of(a), inverse_of(swapaxes(a, -1, -2))}, {&b, 1})[0];
}

/// The diagonal is 2, 3, 4 and so on, and the rest is small. So pivots and the order of eigenvalues
/// are beyond doubt, and no result is very sensitive to the matrix.
void factorise(Generator& g) {
  const DType dtype = detail::accumulator_dtype(g.dtype(is_float));
  const std::int64_t order = g.between(1, 4);
  const Shape batch = g.chance(0.6) ? Shape() : Shape{g.between(0, 3)};
  const Value noise = squeezed(g.pick({dtype, ir::join(batch, {order, order})}), 0, 1.0 / 16);
  const Value b = squeezed(g.pick({dtype, ir::join(batch, {order, 2})}), 0, 1);
  const Array a = noise.array + diag(arange(2, order + 2, dtype));
  const Bounds bounds{8, 64 * (noise.bounds.error + b.bounds.error + 16 * spacing(dtype)), 0};
  const auto keep = [&](const Array& result) { g.keep({result, bounds}); };
  // The signs of q, r and eigenvectors are arbitrary, so products in which they cancel are kept.
  switch (g.below(10)) {
    case 0:
      return keep(linalg::cholesky(a));
    case 1:
      return keep(solved(a, b.array));
    case 2:
      return keep(
          linalg::solve_triangular(a, b.array, {.trans = g.chance(0.5), .lower = g.chance(0.5)}));
    case 3:
      return keep(linalg::slogdet(a).second);
    case 4:
      return keep(linalg::det(a) / 32);
    case 5:
      return keep(grad([](const Array& matrix) { return sum(linalg::det(matrix)); })(a) / 32);
    case 6: {
      const auto [q, r] = linalg::qr(a);
      return keep(square(q) + square(r / 4));
    }
    case 7: {
      const auto [u, s, vt] = linalg::svd(a);
      keep(s);
      return keep(square(u) + square(vt));
    }
    case 8:
      return keep(sort(real(linalg::eigvals(a))));
    default: {
      const auto [values, vectors] = linalg::eigh(a);
      keep(values);
      return keep(square(vectors));
    }
  }
}

void custom_derivative(Generator& g) {
  const Value x = g.pick(is_float);
  const Bounds bounds = rounded({1, x.bounds.error, 0}, x.dtype(), itemsize(x.dtype()) > 2 ? 8 : 2);
  const auto f = [](Array v) { return sin(v); };
  // A reverse rule gives no forward mode to compare with.
  if (g.is_smooth() || g.chance(0.5)) {
    const auto rule = [](Array v, Array dv) { return std::pair(sin(v), cos(v) * dv); };
    return g.keep({custom_jvp(f, rule)(x.array), bounds});
  }
  const auto forward = [](Array v) { return std::pair(sin(v), cos(v)); };
  const auto backward = [](Array slope, Array dy) { return slope * dy; };
  g.keep({custom_vjp(f, forward, backward)(x.array), bounds});
}

/// `make_ir` stores what a function captures in the program itself.
void stored_array(Generator& g) {
  const Value x = g.input({g.dtype(is_any), g.shape()});
  g.keep(x.moved_to(eval(make_ir([&] { return x.array; })(), {}).front()));
}

void barrier(Generator& g) {
  const Value x = g.pick(is_any);
  const Value y = g.pick(is_any);
  const detail::Arrays results = detail::bind_all(ir::kBarrier, detail::Arrays{x.array, y.array});
  g.keep(x.moved_to(results[0]));
  g.keep(y.moved_to(results[1]));
}

constexpr Step kSteps[] = {
    {10, factorise}, {3, custom_derivative}, {2, stored_array}, {2, barrier}};

}  // namespace

std::span<const Step> library_steps() { return kSteps; }

}  // namespace weft::testing
