// `pinv` and `lstsq`. They are smooth wherever the rank stays the same, although the singular
// vectors that they are made of are not. So they have rules of their own, which are Golub and
// Pereyra's. Each rule calls its function again, with the same factors, and so holds to any order.
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/library/linalg.h"
#include "weft/library/linalg/operands.h"
#include "weft/transforms/custom.h"
#include "weft/transforms/rules/matrices.h"

namespace weft::linalg {

using namespace detail;

namespace {

using Leaves = std::span<const Array>;

/// A matrix and its factors. Those are constants, in which the values below the cutoff are 0.
struct Factored {
  Array a, u, s, vh;

  static constexpr int kLeaves = 4;

  static Factored of(const Array& a, std::optional<double> rcond) {
    const auto [u, s, vh] = SingularFactors::of(strict::stop_gradient(a));
    if (s.shape(-1) == 0) return {a, u, s, vh};
    const double epsilon = s.dtype() == f64 ? 0x1p-52 : 0x1p-23;
    const double noise = epsilon * static_cast<double>(std::max(a.shape(-2), a.shape(-1)));
    const double cutoff = !rcond ? noise : *rcond < 0 ? epsilon : *rcond;
    return {a, u, where(s <= strict::slice_axis(s, s.ndim() - 1, 0, 1) * cutoff, 0, s), vh};
  }
  static Factored from(Leaves x) { return {x[0], x[1], x[2], x[3]}; }

  /// v s^-1 x.
  Array carried_back(const Array& x) const {
    return matmul(adjoint(vh), over_nonzero(x, expand_dims(s, -1)));
  }

  Array pseudoinverse() const;
  Array solution(const Array& b) const;
};

/// dp = -p da p + p p^H da^H (1 - a p) + (1 - p a) da^H p^H p, with no product that has the longer
/// side twice.
Array pseudoinverse_tangent(const Array& a, const Array& p, const Array& da) {
  if (a.shape(-2) < a.shape(-1)) {
    return adjoint(pseudoinverse_tangent(adjoint(a), adjoint(p), adjoint(da)));
  }
  const Array moved = matmul(p, da);
  const Array from_left = matmul(matmul(p, adjoint(p)), adjoint(da));
  const Array from_right = adjoint(moved) - matmul(matmul(p, a), adjoint(moved));
  return from_left + matmul(from_right - moved - matmul(from_left, a), p);
}

Array Factored::pseudoinverse() const {
  const auto value = [](Leaves x) { return Arrays{from(x).carried_back(adjoint(from(x).u))}; };
  const auto rule = [](Leaves x) {
    const Array p = from(x).pseudoinverse();
    return Arrays{p, pseudoinverse_tangent(x[0], p, x[kLeaves])};
  };
  return custom_jvp_flat(value, rule, Arrays{a, u, s, vh}).front();
}

/// The factors are applied one by one, since a product with p would leave a greater residual.
Array Factored::solution(const Array& b) const {
  const auto value = [](Leaves x) {
    return Arrays{from(x).carried_back(matmul(adjoint(from(x).u), x[kLeaves]))};
  };
  const auto rule = [](Leaves leaves) {
    const Array &matrix = leaves[0], &sides = leaves[kLeaves];
    const Array &da = leaves[kLeaves + 1], &db = leaves.back();
    const Array x = from(leaves).solution(sides), p = from(leaves).pseudoinverse();
    const Array by_residual = matmul(adjoint(p), matmul(adjoint(da), sides - matmul(matrix, x)));
    const Array by_null_space = matmul(adjoint(da), matmul(adjoint(p), x));
    const Array pull = db - matmul(da, x) + by_residual - matmul(matrix, by_null_space);
    return Arrays{x, matmul(p, pull) + by_null_space};
  };
  return custom_jvp_flat(value, rule, Arrays{a, u, s, vh, b}).front();
}

/// A power of two that brings each matrix near 1, because the rules square its pseudoinverse.
Array scale_for(const Array& a) {
  const Array unit = unit_for(total_magnitude(a, {a.ndim() - 2, a.ndim() - 1}));
  return expand_dims(inverse_of_unit(unit), {-2, -1});
}

std::optional<double> checked_cutoff(const CutoffOptions& options) {
  if (options.rcond && std::isnan(*options.rcond)) fail("rcond must be a number, but got NaN");
  return options.rcond;
}

}  // namespace

Array pinv(Operand a) { return pinv(std::move(a), {}); }

Array pinv(Operand a, const CutoffOptions& options) {
  return public_call("pinv", a.location(), [&] {
    return as_one_operation(as_matrices(a), [rcond = checked_cutoff(options)](const Array& m) {
      const Array scale = scale_for(m);
      return Factored::of(m * scale, rcond).pseudoinverse() * scale;
    });
  });
}

Array lstsq(Operand a, Operand b) { return lstsq(std::move(a), std::move(b), {}); }

Array lstsq(Operand a, Operand b, const CutoffOptions& options) {
  return public_call("lstsq", a.location(), [&] {
    const std::optional<double> rcond = checked_cutoff(options);
    const auto solver = [rcond](std::span<const Array> x) {
      const Array matrix = as_chosen(x[0]), scale = scale_for(matrix);
      return Arrays{Factored::of(matrix * scale, rcond).solution(as_chosen(x[1]) * scale)};
    };
    const auto as_one_step = [&](const Array& matrix, const Array& sides) {
      const Arrays system{matrix, sides};
      const Array x = solver(system).front();
      return is_default(matrix) && is_default(sides) ? made_by(x, system, solver) : x;
    };
    return solve_with(as_one_step, a, b, b.ndim() == 1);
  });
}

}  // namespace weft::linalg
