// Norms. Those that take powers measure in a unit of the elements' own size, so that a result which
// is in range never leaves it on the way.
#include <cmath>
#include <optional>
#include <span>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/library/linalg.h"
#include "weft/transforms/custom.h"
#include "weft/transforms/rules/matrices.h"

namespace weft::linalg {

using namespace detail;

namespace {

constexpr int kRows = -2, kColumns = -1;

/// The greatest along the last axis for a positive order, and else the least.
Array extreme(const Array& magnitudes, double order) {
  if (order < 0) return min(magnitudes, {.axis = -1});
  if (magnitudes.shape(-1) == 0) return sum(magnitudes, {.axis = -1});
  return max(magnitudes, {.axis = -1});
}

// Vectors.

Array euclidean_norm(const Array& x, const Dims& axes) {
  if (is_complex(x.dtype())) {
    return euclidean_norm(stack({real(x), imag(x)}, {.axis = -1}), ir::join(axes, x.ndim()));
  }
  // For short rows, a root in f64 would cost more than the pass that finds a unit.
  constexpr std::int64_t kMinWidenedRow = 64;
  if (x.dtype() == f32 && ir::product(ir::pick(x.shape(), axes)) >= kMinWidenedRow) {
    return strict::convert(root_of_squares(wide_sum_of_squares(x, axes)), f32);
  }
  const Array unit = unit_for(total_magnitude(x, axes));
  const Array scaled = x * aligned_with(x, axes, inverse_of_unit(unit));
  return root_of_squares(strict::reduce(ir::kReduceSum, square(scaled), axes)) * unit;
}

Array power_norm(const Array& magnitudes, double order) {
  const auto plain = [&](const Array& x) {
    return pow(sum(pow(x, order), {.axis = -1}), 1 / order);
  };
  if ((order > 0 && order < 1) || magnitudes.shape(-1) == 0) return plain(magnitudes);
  // At a high order only 1 has its power in range, so the leading element itself is the unit.
  const Array leading = extreme(strict::stop_gradient(magnitudes), order);
  const Array unit = where(leading > 0 && isfinite(leading), leading, 1);
  // A norm of 0 gets the subgradient 0. Its elements are replaced, or they would put NaN into that.
  const Array is_zero = leading == 0;
  const Array ratios = where(expand_dims(is_zero, -1), 1, magnitudes / expand_dims(unit, -1));
  return plain(ratios) * where(is_zero, 0, unit);
}

Array vector_norm(const Array& x, double order) {
  if (std::isinf(order)) return extreme(abs(x), order);
  if (order == 0) return sum((x != 0).astype(real_dtype(x.dtype())), {.axis = -1});
  if (order == 1) return sum(abs(x), {.axis = -1});
  return power_norm(abs(x), order);
}

// Matrices.

using Leaves = std::span<const Array>;

/// u vh, which is smooth at full rank, even where singular values meet and u and vh are not.
Array polar_factor(const Array& a) {
  const auto value = [](Leaves x) {
    const auto [u, s, vh] = SingularFactors::of(x[0]);
    return Arrays{matmul(u, vh)};
  };
  const auto rule = [](Leaves x) {
    const Array &matrix = x[0], &da = x[1];
    const SingularFactors factors = SingularFactors::of(matrix);
    const Array rotated = factors.rotated(da);
    Array du = matmul(factors.u, factors.relative_turn(rotated));
    if (matrix.shape(kRows) > matrix.shape(kColumns)) du = du + factors.tilt_of_u(da, rotated);
    return Arrays{polar_factor(matrix), matmul(du, factors.vh)};
  };
  if (a.shape(kRows) < a.shape(kColumns)) return adjoint(polar_factor(adjoint(a)));
  return custom_jvp_flat(value, rule, {&a, 1}).front();
}

/// Its gradient is the polar factor.
Array nuclear_norm(const Array& a) {
  const auto value = [](Leaves x) { return Arrays{sum(svdvals(x[0]), {.axis = -1})}; };
  const auto rule = [](Leaves x) {
    return Arrays{nuclear_norm(x[0]), real(inner_product(conj(polar_factor(x[0])), x[1]))};
  };
  return custom_jvp_flat(value, rule, {&a, 1}).front();
}

Array matrix_norm(const Array& x, const NormOrder& ord) {
  if (const auto* name = std::get_if<std::string>(&ord.value)) {
    choose("ord", *name, {"fro", "nuc"});
    return nuclear_norm(x);
  }
  const double order = std::get<double>(ord.value);
  if (std::isinf(order)) return extreme(sum(abs(x), {.axis = kColumns}), order);
  if (std::fabs(order) == 1) return extreme(sum(abs(x), {.axis = kRows}), order);
  if (std::fabs(order) != 2) {
    fail("matrices have no norm of order {}; use 1, 2, infinity or their negatives", order);
  }
  return extreme(svdvals(x), order);
}

bool is_euclidean(const NormOrder& ord, int axes) {
  if (const auto* name = std::get_if<std::string>(&ord.value)) return axes == 2 && *name == "fro";
  if (const auto* order = std::get_if<double>(&ord.value)) return axes == 1 && *order == 2;
  return true;
}

Array norm_over(const Array& x, const Dims& axes, const NormOrder& ord) {
  if (is_euclidean(ord, axes.size())) return euclidean_norm(x, selected_axes(axes, x.type()));
  const Array moved = transpose(x, ir::join(ir::drop(Dims::range(0, x.ndim()), axes), axes));
  if (axes.size() == 2) return matrix_norm(moved, ord);
  if (const auto* name = std::get_if<std::string>(&ord.value)) {
    fail("vectors have no norm \"{}\"; give a number as ord, or two axes", *name);
  }
  return vector_norm(moved, std::get<double>(ord.value));
}

}  // namespace

Array norm(Operand x) { return norm(std::move(x), {}); }

Array norm(Operand x, const NormOptions& options) {
  return public_call("norm", x.location(), [&]() -> Array {
    const std::optional<Dims>& given = options.axis.list();
    const Dims axes = given ? normalize_axes(*given, x.type()) : Dims::range(0, x.ndim());
    const bool is_plain = !given && std::holds_alternative<None>(options.ord.value);
    if (!is_plain && axes.size() != 1 && axes.size() != 2) {
      fail("a norm is over one axis or two, but got {} axes of {}", axes.size(), x.type());
    }
    const Array wide = as_one_operation(
        in_accumulator(as_float(x)),
        [axes, ord = options.ord](const Array& v) { return norm_over(v, axes, ord); });
    const Array result = strict::convert(wide, real_dtype(float_dtype(x.dtype())));
    return options.keepdims ? result.reshape(with_unit_axes(x.shape(), axes)) : result;
  });
}

NormOrder::NormOrder(None absent) : value(absent) {}
NormOrder::NormOrder(const char* name) : value(std::string(name)) {}

}  // namespace weft::linalg
