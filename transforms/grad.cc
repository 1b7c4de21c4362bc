#include "weft/transforms/grad.h"

#include "weft/transforms/autodiff/default_derivatives.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tables.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::detail {
namespace {

void check_floats(std::span<const Array> primals) {
  for (const Array& x : primals) {
    if (const ir::Type& type = x.type(current_site().location); !is_inexact(type.dtype)) {
      fail(
          "cannot differentiate with respect to {}, which is not a float: convert it with astype, "
          "or pass it as another argument",
          format_as(type));
    }
  }
}

/// The side of a function that gets a seed or a basis. One real direction tells the whole
/// derivative in a complex number only if the function is holomorphic.
void check_seeded(const char* what, std::span<const Array> arrays, GradOptions options) {
  for (const Array& x : arrays) {
    if (!is_complex(x.dtype()) || options.holomorphic) continue;
    fail(
        "the {} {} is complex: give {{.holomorphic = true}} if the function is, or else use its "
        "real and imaginary parts",
        what, x.type());
  }
}

void check_holomorphic(const char* what, std::span<const Array> arrays, GradOptions options) {
  for (const Array& x : arrays) {
    if (is_complex(x.dtype()) || !options.holomorphic) continue;
    fail("the {} of a holomorphic function must be complex, but is {}", what, x.type());
  }
}

void check_loss(const ir::Type& type) {
  if (type.rank() != 0 || !is_inexact(type.dtype)) {
    fail("the function must give a float scalar, but gives {}: {}", format_as(type),
         type.rank() != 0 ? "reduce it, as with sum, or use jacrev" : "convert it with astype");
  }
}

bool is_f64(const Array& x) { return is_double(x.dtype()); }

/// The identity matrix over the elements of all arrays together, cut into a batch for each array.
std::vector<Batched> standard_basis(std::span<const Array> arrays, std::int64_t total) {
  const DType dtype = index_dtype(total);
  const Array row = positions_along(0, 2, total, dtype);
  std::vector<Batched> basis;
  std::int64_t start = 0;
  for (const Array& x : arrays) {
    const Array column = positions_along(0, 1, x.size(), dtype);
    const Array ones = strict::convert(row == (start == 0 ? column : column + start), x.dtype());
    basis.push_back({strict::reshape(ones, ir::inserted(x.shape(), 0, total)), true});
    start += x.size();
  }
  return basis;
}

/// Applies a linear function of `inputs` to each of their basis vectors. The block for a result and
/// an input has a leading axis over that input's elements.
Blocks images_of_basis(const FlatFunction& linear, std::span<const Array> inputs) {
  std::int64_t total = 0;
  for (const Array& x : inputs) total += x.size();
  Blocks blocks;
  for (const Batched& result : batch_flat(linear, standard_basis(inputs, total), {total, ""})) {
    const Array images = with_batch_axis(result, total);
    Arrays& row = blocks.emplace_back();
    std::int64_t start = 0;
    for (const Array& x : inputs) {
      row.push_back(strict::slice_axis(images, 0, x.size() == 0 ? 0 : start, x.size()));
      start += x.size();
    }
  }
  return blocks;
}

/// The gradient of the first of the results, which must be a float scalar.
std::pair<Arrays, Arrays> gradient_of_first(const FlatFunction& f, std::span<const Array> primals,
                                            GradOptions options) {
  auto [values, derivative] = LinearMap::derivative(f, primals, /*first_only=*/true);
  check_loss(values.front().type());
  check_seeded("result", {values.data(), 1}, options);
  check_holomorphic("result", {values.data(), 1}, options);
  const Array seed = with_weakness(scalar_of(1, values.front().dtype()), true);
  return {std::move(values), derivative.transpose({&seed, 1})};
}

/// `f`, with one more result in front, which is the one to differentiate. A bare double gets an f64
/// gradient even if it has made only default f32 arrays, so then that is the f64 value of the
/// first.
Arrays with_loss_in_front(const FlatFunction& f, std::span<const Array> arguments) {
  const Arrays results = f(arguments);
  const Array& loss = results.front();
  const bool widens =
      is_default(loss) && loss.ndim() == 0 && std::ranges::any_of(arguments, is_f64);
  return joined(Arrays{widens ? loss.astype(double_of(loss.dtype())) : loss}, results);
}

Arrays all_blocks(const Blocks& blocks) {
  Arrays all;
  for (const Arrays& row : blocks) all.insert(all.end(), row.begin(), row.end());
  return all;
}

using JacobianFunction = Blocks (*)(const FlatFunction& f, std::span<const Array> primals,
                                    GradOptions options);

/// Makes a block default if its result and its primal are.
Blocks with_origins(Blocks blocks, const Mask& default_results, std::span<const Array> primals,
                    const DerivativeRecipes& recipes, JacobianFunction jacobian,
                    GradOptions options) {
  if (count_flags(default_results) == 0) return blocks;
  for (const std::int64_t result : flagged_positions(default_results)) {
    blocks[result] = default_where(std::move(blocks[result]), default_flags(primals));
  }
  Arrays all = all_blocks(blocks);
  recipes.attach(all, primals,
                 [jacobian, options](const FlatFunction& wide, std::span<const Array> at) {
                   return all_blocks(jacobian(wide, at, options));
                 });
  auto next = all.begin();
  for (Arrays& row : blocks) {
    for (Array& block : row) block = std::move(*next++);
  }
  return blocks;
}

}  // namespace

std::pair<Arrays, Arrays> value_and_gradient(const FlatFunction& f, std::span<const Array> primals,
                                             GradOptions options) {
  check_floats(primals);
  check_holomorphic("argument", primals, options);
  if (std::ranges::none_of(primals, is_default) && std::ranges::none_of(primals, is_f64)) {
    return gradient_of_first(f, primals, options);
  }
  DerivativeRecipes recipes;
  const FlatFunction with_loss = [&](std::span<const Array> x) { return with_loss_in_front(f, x); };
  auto [values, gradient] =
      gradient_of_first(recipes.observed(with_loss, /*first_only=*/true), primals, options);
  values.erase(values.begin());
  recipes.attach(gradient, primals, [options](const FlatFunction& wide, std::span<const Array> at) {
    return value_and_gradient(wide, at, options).second;
  });
  return {std::move(values), std::move(gradient)};
}

Blocks jacobian_by_columns(const FlatFunction& f, std::span<const Array> primals,
                           GradOptions options) {
  check_floats(primals);
  check_seeded("argument", primals, options);
  check_holomorphic("argument", primals, options);
  DerivativeRecipes recipes;
  Mask default_results;
  const auto derivative = [&](std::span<const Array> tangents) {
    auto [values, derivatives] = push_forward(recipes.observed(f), primals, tangents);
    check_holomorphic("result", values, options);
    default_results = default_flags(values);
    return std::move(derivatives);
  };
  Blocks blocks = images_of_basis(derivative, primals);
  for (Arrays& row : blocks) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const int rank = row[i].ndim();
      const Shape shape = ir::join(ir::subrange(row[i].shape(), 1, rank), primals[i].shape());
      row[i] = strict::reshape(strict::move_axis(row[i], 0, rank - 1), shape);
    }
  }
  return with_origins(std::move(blocks), default_results, primals, recipes, jacobian_by_columns,
                      options);
}

Blocks jacobian_by_rows(const FlatFunction& f, std::span<const Array> primals,
                        GradOptions options) {
  check_floats(primals);
  check_holomorphic("argument", primals, options);
  DerivativeRecipes recipes;
  const auto [values, derivative] = LinearMap::derivative(recipes.observed(f), primals);
  check_seeded("result", values, options);
  check_holomorphic("result", values, options);
  const Blocks by_input = images_of_basis(
      [&](std::span<const Array> cotangents) { return derivative.transpose(cotangents); }, values);
  Blocks blocks(values.size());
  for (std::size_t result = 0; result < values.size(); ++result) {
    for (std::size_t i = 0; i < primals.size(); ++i) {
      const Shape shape = ir::join(values[result].shape(), primals[i].shape());
      blocks[result].push_back(strict::reshape(by_input[i][result], shape));
    }
  }
  return with_origins(std::move(blocks), default_flags(values), primals, recipes, jacobian_by_rows,
                      options);
}

}  // namespace weft::detail
