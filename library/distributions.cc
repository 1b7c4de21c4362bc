#include "weft/library/distributions.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>

#include "weft/core/ops/internal.h"
#include "weft/library/linalg.h"
#include "weft/library/nn.h"
#include "weft/library/random.h"
#include "weft/library/random/gamma.h"
#include "weft/library/random/poisson.h"
#include "weft/library/requirements.h"

namespace weft::random {

using namespace detail;

namespace {

DType float_dtype_for(std::optional<DType> asked, std::initializer_list<Array> parameters) {
  if (asked && !is_float(*asked)) fail("the dtype must be a float, not {}", *asked);
  for (const Array& x : parameters) {
    if (is_complex(x.dtype())) fail("the parameters must be real, not {}", x.type());
  }
  const auto is_f64 = [](const Array& x) { return x.dtype() == f64 && !x.is_weak(); };
  return asked.value_or(std::ranges::any_of(parameters, is_f64) ? f64 : f32);
}

/// The parameter in f64, for each draw.
Array for_each_draw(const Array& parameter, const Shape& shape) {
  check_shape(shape);
  check_broadcasts_to(parameter.type(), shape);
  return strict::broadcast(with_weakness(parameter.astype(f64), false), shape);
}

Array gamma_part(const char* name, Array GammaDraws::* part, const Operand& key, const Array& a,
                 const Shape& shape, std::optional<DType> asked) {
  return public_call(name, key.location(), [&] {
    const DType dtype = float_dtype_for(asked, {a});
    require(a, [](const Array& x) { return !(x < 0); }, "the parameter cannot be negative");
    return (draw_gamma(key, for_each_draw(a, shape), accumulator_dtype(dtype)).*part).astype(dtype);
  });
}

/// A matrix whose product with its transpose is `cov`, which may be singular.
Array root_by_eigenvectors(const Array& cov) {
  const auto [values, vectors] = linalg::eigh(cov);
  if (values.size() == 0) return vectors;
  // Rounding leaves eigenvalues of either sign in place of 0. Truly negative ones give NaN.
  const double epsilon = std::ldexp(1.0, -traits_of(cov.dtype()).fraction_bits);
  const Array greatest = max(abs(values), {.axis = -1, .keepdims = true});
  const Array is_zero = values <= 0 && values >= -8 * epsilon * values.shape(-1) * greatest;
  return vectors * expand_dims(where(is_zero, 0, sqrt(where(is_zero, 1, values))), -2);
}

/// The shape of the batch.
Shape checked_batch(const Array& mean, const Array& cov) {
  if (mean.ndim() < 1 || cov.ndim() < 2 || cov.shape(-1) != mean.shape(-1) ||
      cov.shape(-2) != mean.shape(-1)) {
    fail("the mean {} and the covariance {} must be [..., n] and [..., n, n]", mean.type(),
         cov.type());
  }
  return broadcast_shape({mean.dtype(), ir::subrange(mean.shape(), 0, mean.ndim() - 1)},
                         {cov.dtype(), ir::subrange(cov.shape(), 0, cov.ndim() - 2)});
}

}  // namespace

Array gamma(Operand key, Operand a) { return gamma(std::move(key), a, a.shape()); }

Array gamma(Operand key, Operand a, const Shape& shape, std::optional<DType> dtype) {
  return gamma_part("random::gamma", &GammaDraws::values, key, a, shape, dtype);
}

Array loggamma(Operand key, Operand a) { return loggamma(std::move(key), a, a.shape()); }

Array loggamma(Operand key, Operand a, const Shape& shape, std::optional<DType> dtype) {
  return gamma_part("random::loggamma", &GammaDraws::logarithms, key, a, shape, dtype);
}

Array beta(Operand key, Operand a, Operand b) {
  return public_call("random::beta", key.location(),
                     [&] { return beta(key, a, b, broadcast_shape(a.type(), b.type())); });
}

Array beta(Operand key, Operand a, Operand b, const Shape& shape, std::optional<DType> dtype) {
  return public_call("random::beta", key.location(), [&] {
    const DType result = float_dtype_for(dtype, {a, b});
    const auto log_gamma = [&](const Array& own_key, const Array& parameter) {
      require(parameter, [](const Array& x) { return !(x <= 0); }, "a and b must be positive");
      return draw_gamma(own_key, for_each_draw(parameter, shape), accumulator_dtype(result))
          .logarithms;
    };
    const auto [a_key, b_key] = split(key);
    const Array first = log_gamma(a_key, a);
    return nn::sigmoid(first - log_gamma(b_key, b)).astype(result);
  });
}

Array poisson(Operand key, Operand rate) { return poisson(std::move(key), rate, rate.shape()); }

Array poisson(Operand key, Operand rate, const Shape& shape, DType dtype) {
  return public_call("random::poisson", key.location(), [&] {
    if (!is_integer(dtype)) fail("the dtype must be an integer, not {}", dtype);
    const auto most = ir::identity_of(ir::kMin, dtype == u64 ? i64 : dtype).as<std::int64_t>();
    const double limit = static_cast<double>(most) - 8 * std::sqrt(static_cast<double>(most));
    require(
        rate, [&](const Array& x) { return x >= 0 && x.astype(f64) <= limit; },
        "the rate must be at least 0, and leave the counts room in their dtype");
    const Array counts = draw_poisson(key, strict::stop_gradient(for_each_draw(rate, shape)));
    return minimum(counts, most).astype(dtype);
  });
}

Array multivariate_normal(Operand key, Operand mean, Operand cov) {
  return public_call("random::multivariate_normal", key.location(),
                     [&] { return multivariate_normal(key, mean, cov, checked_batch(mean, cov)); });
}

Array multivariate_normal(Operand key, Operand mean, Operand cov, const Shape& shape, DType dtype) {
  return multivariate_normal(std::move(key), std::move(mean), std::move(cov), shape,
                             MultivariateNormalOptions{.dtype = dtype});
}

Array multivariate_normal(Operand key, Operand mean, Operand cov, const Shape& shape,
                          const MultivariateNormalOptions& options) {
  return public_call("random::multivariate_normal", key.location(), [&] {
    const bool by_cholesky = choose("method", options.method, {"cholesky", "eigh"}) == 0;
    const DType dtype = float_dtype_for(options.dtype, {mean, cov});
    check_broadcasts_to({dtype, checked_batch(mean, cov)}, shape);
    const DType wide = accumulator_dtype(dtype);
    const Array matrix = cov.astype(cov.dtype() == f64 ? f64 : wide);
    const Array root = by_cholesky ? linalg::cholesky(matrix) : root_by_eigenvectors(matrix);
    const Array noise = normal(key, ir::join(shape, mean.shape(-1)), wide);
    return (mean.astype(wide) + einsum("...ij,...j->...i", root.astype(wide), noise)).astype(dtype);
  });
}

}  // namespace weft::random
