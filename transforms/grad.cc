#include "weft/transforms/grad.h"

#include "weft/transforms/rules.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

void check_floats(std::span<const Array> primals) {
  for (const Array& x : primals) {
    if (const ir::Type& type = x.type(current_site().location); !is_float(type.dtype)) {
      fail(
          "cannot differentiate with respect to {}, which is not a float: convert it with astype, "
          "or pass it as another argument",
          format_as(type));
    }
  }
}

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

}  // namespace

std::pair<Arrays, Arrays> value_and_gradient(const FlatFunction& f,
                                             std::span<const Array> primals) {
  check_floats(primals);
  auto [values, derivative] = LinearMap::derivative(f, primals, /*first_only=*/true);
  const ir::Type& type = values.front().type();
  if (type.rank() != 0 || !is_float(type.dtype)) {
    fail("the function must give a float scalar, but gives {}: {}", format_as(type),
         type.rank() != 0 ? "reduce it, as with sum, or use jacrev" : "convert it with astype");
  }
  Arrays gradient = derivative.transpose(Arrays{scalar_of(1, type.dtype)});
  return {std::move(values), std::move(gradient)};
}

Blocks jacobian_by_columns(const FlatFunction& f, std::span<const Array> primals) {
  check_floats(primals);
  Blocks blocks = images_of_basis(
      [&](std::span<const Array> tangents) { return push_forward(f, primals, tangents).second; },
      primals);
  for (Arrays& row : blocks) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const int rank = row[i].ndim();
      const Shape shape = ir::join(ir::subrange(row[i].shape(), 1, rank), primals[i].shape());
      row[i] = strict::reshape(strict::move_axis(row[i], 0, rank - 1), shape);
    }
  }
  return blocks;
}

Blocks jacobian_by_rows(const FlatFunction& f, std::span<const Array> primals) {
  check_floats(primals);
  const auto [values, derivative] = LinearMap::derivative(f, primals);
  const Blocks by_input = images_of_basis(
      [&](std::span<const Array> cotangents) { return derivative.transpose(cotangents); }, values);
  Blocks blocks(values.size());
  for (std::size_t result = 0; result < values.size(); ++result) {
    for (std::size_t i = 0; i < primals.size(); ++i) {
      const Shape shape = ir::join(values[result].shape(), primals[i].shape());
      blocks[result].push_back(strict::reshape(by_input[i][result], shape));
    }
  }
  return blocks;
}

}  // namespace weft::detail
