// Norms. Those that take powers measure in a unit of the elements' own size, so that a result which
// is in range never leaves it on the way.
#include <cmath>
#include <optional>

#include "weft/core/ops/internal.h"
#include "weft/core/ops/numerics.h"
#include "weft/library/linalg.h"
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

/// `norm(x)`, which reduces `axes` and may square the elements.
template <class Norm>
Array in_own_unit(const Array& x, const Dims& axes, const Norm& norm) {
  const Array unit = unit_for(total_magnitude(x, axes));
  return norm(x * aligned_with(x, axes, inverse_of_unit(unit))) * unit;
}

// Vectors.

Array euclidean_norm(const Array& x, const Dims& axes) {
  // For short rows, a root in f64 would cost more than the pass that finds a unit.
  constexpr std::int64_t kMinWidenedRow = 64;
  if (x.dtype() == f32 && ir::product(ir::pick(x.shape(), axes)) >= kMinWidenedRow) {
    return strict::convert(root_of_squares(wide_sum_of_squares(x, axes)), f32);
  }
  return in_own_unit(x, axes, [&](const Array& v) {
    return root_of_squares(strict::reduce(ir::kReduceSum, square(v), axes));
  });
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
  if (order == 0) return sum((x != 0).astype(x.dtype()), {.axis = -1});
  if (order == 1) return sum(abs(x), {.axis = -1});
  return power_norm(abs(x), order);
}

// Matrices that are not wide.

/// Square matrices with the same singular values, as the r of QR has. But QR has no derivative at
/// low rank, so q is held fixed. A change of `tall` then adds e b outside of q to the part b
/// inside, and the Gram matrix is b^T (1 + e^T e) b. Only higher derivatives see e, whose value is
/// 0.
Array square_equivalent(const Array& tall) {
  const auto [q, r] = qr(strict::stop_gradient(tall));
  if (!is_tracer(tall)) return r;
  const Array change = tall - strict::stop_gradient(tall), inside = matmul(transposed(q), change);
  const Array b = r + inside, identity = eye(r.shape(kColumns), r.dtype());

  const Array noise =
      greatest_magnitude(r, {r.ndim() - 2, r.ndim() - 1}) * (r.dtype() == f64 ? 0x1p-52 : 0x1p-23);
  const Array invertible = b + where(abs(r) <= expand_dims(noise, {kRows, kColumns}), identity, 0);
  const Array e =
      transposed(solve_by_lu(transposed(invertible), transposed(change - matmul(q, inside))));
  return matmul(cholesky(identity + matmul(transposed(e), e), {.upper = true}), b);
}

/// The greater half of the eigenvalues of [[0, a], [a^T, 0]]. Those of a^T a would lose the small
/// ones.
Array singular_values(const Array& tall) {
  const std::int64_t n = tall.shape(kColumns);
  const Array a = tall.shape(kRows) > n ? square_equivalent(tall) : tall;
  const Array nothing = zeros_like(a);
  const Array both = concatenate({concatenate({nothing, a}, {.axis = kColumns}),
                                  concatenate({transposed(a), nothing}, {.axis = kColumns})},
                                 {.axis = kRows});
  return maximum(eigvalsh(both)[{ellipsis, slice(n, none)}], 0);
}

Array nuclear_norm(const Array& tall) { return sum(singular_values(tall), {.axis = -1}); }
Array least_singular_value(const Array& tall) { return extreme(singular_values(tall), -2); }

Array greatest_singular_value(const Array& tall) {
  return root_of_squares(extreme(eigvalsh(matmul(transposed(tall), tall)), 2));
}

Array matrix_norm(const Array& x, const NormOrder& ord) {
  const auto of_tall = [&](Array (*norm)(const Array&)) {
    return in_own_unit(x.shape(kRows) < x.shape(kColumns) ? transposed(x) : x,
                       {x.ndim() - 2, x.ndim() - 1}, norm);
  };
  if (const auto* name = std::get_if<std::string>(&ord.value)) {
    choose("ord", *name, {"fro", "nuc"});
    return of_tall(nuclear_norm);
  }
  const double order = std::get<double>(ord.value);
  if (std::isinf(order)) return extreme(sum(abs(x), {.axis = kColumns}), order);
  if (std::fabs(order) == 1) return extreme(sum(abs(x), {.axis = kRows}), order);
  if (std::fabs(order) != 2) {
    fail("matrices have no norm of order {}; use 1, 2, infinity or their negatives", order);
  }
  return of_tall(order > 0 ? greatest_singular_value : least_singular_value);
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
    const Array result = strict::convert(wide, float_dtype(x.dtype()));
    return options.keepdims ? result.reshape(with_unit_axes(x.shape(), axes)) : result;
  });
}

NormOrder::NormOrder(None absent) : value(absent) {}
NormOrder::NormOrder(const char* name) : value(std::string(name)) {}

}  // namespace weft::linalg
