// The products with fixed axes. Each labels the axes and leaves the rest to the `dot` primitive.
#include <algorithm>

#include "weft/core/ops/internal.h"

namespace weft {

using namespace detail;

namespace {

Array multiply_labelled(const Operand& a, const Operand& b, ir::Dot labels) {
  const Promotion promotion(a, b);
  const DType dtype = promotion.dtype() == bool_ ? i32 : promotion.dtype();
  const Array product =
      strict::dot(promotion.convert(a, dtype), promotion.convert(b, dtype), std::move(labels));
  return promotion.mark(strict::convert(product, promotion.dtype()));
}

/// The operands are converted first. That changes no product, and the compiler reads them as they
/// were (lowering/passes/wide_products.h).
Array multiply_into(DType dtype, const Array& a, const Array& b, ir::Dot labels) {
  const Promotion promotion(a, b);
  const ir::Type own{promotion.dtype(), a.shape()};
  check_keeps_imaginary_parts(own, dtype);
  if (is_inexact(own.dtype) && !is_inexact(dtype)) {
    fail("the product of {} and {} cannot be summed in {}; convert the result with astype",
         a.type(), b.type(), dtype);
  }
  const DType sums = own.dtype == dtype ? dtype : accumulator_dtype(wider_dtype(own.dtype, dtype));
  const auto widened = [&](const Array& x) { return promote_to(promotion.convert(x), sums); };
  return strict::convert(multiply_labelled(widened(a), widened(b), std::move(labels)), dtype);
}

void check_contraction(const Array& a, std::int64_t a_axis, const Array& b, std::int64_t b_axis) {
  if (a.shape()[a_axis] != b.shape()[b_axis]) {
    fail("cannot multiply {} by {}: {} != {}", format_as(a.type()), format_as(b.type()),
         a.shape()[a_axis], b.shape()[b_axis]);
  }
}

/// An operand of `matmul` without the batch axes that it broadcasts along, and its labels. The
/// labels of the batch axes are their positions in `batch`.
std::pair<Array, Dims> label_matrices(const Array& x, const Shape& batch, const Dims& matrix) {
  const int own_rank = x.ndim() - matrix.size(), skipped = batch.size() - own_rank;
  Dims labels, stretched;
  for (int axis = 0; axis < own_rank; ++axis) {
    if (x.shape()[axis] == batch[skipped + axis]) {
      labels.push_back(skipped + axis);
    } else {
      stretched.push_back(axis);
    }
  }
  return {x.reshape(ir::drop(x.shape(), stretched)), ir::join(labels, matrix)};
}

Shape batch_of(const Array& x) { return ir::subrange(x.shape(), 0, std::max(x.ndim() - 2, 0)); }

}  // namespace

Array matmul(Operand a, Operand b, const MatmulOptions& options) {
  return public_call("matmul", a.location(), [&] {
    const auto reject = [&](const char* why) {
      fail("cannot multiply {} by {}: {}", format_as(a.type()), format_as(b.type()), why);
    };
    if (a.ndim() == 0 || b.ndim() == 0) reject("use * for a scalar");
    check_contraction(a, a.ndim() - 1, b, std::max(b.ndim() - 2, 0));
    if (!ir::broadcast_shapes(batch_of(a), batch_of(b)))
      reject("the leading axes do not broadcast");
    const Shape batch = broadcast_shape({a.dtype(), batch_of(a)}, {b.dtype(), batch_of(b)});

    const int rank = batch.size();
    const Dims row = a.ndim() > 1 ? Dims{rank} : Dims{}, inner{rank + 1};
    const Dims column = b.ndim() > 1 ? Dims{rank + 2} : Dims{};
    const auto [lhs, lhs_labels] = label_matrices(a, batch, ir::join(row, inner));
    const auto [rhs, rhs_labels] = label_matrices(b, batch, ir::join(inner, column));
    ir::Dot labels{lhs_labels, rhs_labels, ir::join(Dims::range(0, rank), ir::join(row, column))};
    return options.dtype ? multiply_into(*options.dtype, lhs, rhs, std::move(labels))
                         : multiply_labelled(lhs, rhs, std::move(labels));
  });
}

Array tensordot(Operand a, Operand b, const Dims& a_axes, const Dims& b_axes) {
  return public_call("tensordot", a.location(), [&] {
    if (a_axes.size() != b_axes.size()) {
      fail("cannot pair the axes {} with {}", format_as(a_axes), format_as(b_axes));
    }
    const Dims left = normalize_axes(a_axes, a.type()), right = normalize_axes(b_axes, b.type());
    ir::Dot labels{Dims::range(0, a.ndim()), Dims::range(a.ndim(), a.ndim() + b.ndim()), {}};
    for (int i = 0; i < left.size(); ++i) {
      check_contraction(a, left[i], b, right[i]);
      labels.rhs[right[i]] = left[i];
    }
    labels.result = ir::join(ir::drop(labels.lhs, left), ir::drop(labels.rhs, right));
    return multiply_labelled(a, b, std::move(labels));
  });
}

Array tensordot(Operand a, Operand b, int count) {
  return public_call("tensordot", a.location(), [&] {
    if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
      fail("cannot sum over {} axes of {} and {}", count, format_as(a.type()), format_as(b.type()));
    }
    return tensordot(std::move(a), std::move(b), Dims::range(-count, 0), Dims::range(0, count));
  });
}

Array dot(Operand a, Operand b) {
  return public_call("dot", a.location(), [&]() -> Array {
    if (a.ndim() == 0 || b.ndim() == 0) return a * b;
    return tensordot(a, b, -1, std::max(b.ndim() - 2, 0));
  });
}

Array vdot(Operand a, Operand b) {
  return public_call("vdot", a.location(), [&] { return dot(ravel(conj(a)), ravel(b)); });
}

Array outer(Operand a, Operand b) {
  return public_call("outer", a.location(), [&] { return a.reshape({a.size(), 1}) * ravel(b); });
}

Array cross(Operand a, Operand b) {
  return public_call("cross", a.location(), [&]() -> Array {
    const std::int64_t length = a.ndim() > 0 ? a.shape(-1) : 0;
    if ((length != 2 && length != 3) || b.ndim() == 0 || b.shape(-1) != length) {
      fail("the last axes of {} and {} must both have extent 3, or both 2", format_as(a.type()),
           format_as(b.type()));
    }
    broadcast_shape(a.type(), b.type());
    const Arrays u = unstack(a, {.axis = -1}), v = unstack(b, {.axis = -1});
    const auto minor = [&](int i, int j) { return u[i] * v[j] - u[j] * v[i]; };
    return length == 2 ? minor(0, 1) : stack({minor(1, 2), minor(2, 0), minor(0, 1)}, {.axis = -1});
  });
}

}  // namespace weft
