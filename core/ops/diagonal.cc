// Diagonals and triangles. In a flattened matrix, a diagonal is a slice whose step is a row and
// one.
#include <algorithm>

#include "weft/core/ops/internal.h"

namespace weft {

using namespace detail;

namespace {

std::int64_t first_on_diagonal(std::int64_t k, std::int64_t columns) {
  return k >= 0 ? k : -k * columns;
}

Array triangle(const char* name, const Operand& x, std::int64_t k,
               Array (*keeps)(Operand, Operand)) {
  return public_call(name, x.location(), [&] {
    if (x.ndim() < 2) fail("needs a matrix, not {}", format_as(x.type()));
    const std::int64_t rows = x.shape(-2), columns = x.shape(-1);
    const Array kept = keeps(diagonal_numbers(rows, columns), std::clamp(k, -rows, columns));
    return weak_like(strict::select(kept, x, scalar_of(0, x.dtype())), x);
  });
}

}  // namespace

Array diagonal(Operand x, const DiagonalOptions& options) {
  return public_call("diagonal", x.location(), [&] {
    const Dims axes{normalize_axis(options.axis1, x.type()),
                    normalize_axis(options.axis2, x.type())};
    const std::int64_t rows = x.shape()[axes[0]], columns = x.shape()[axes[1]];
    const Array matrices = moveaxis(x, axes, {-2, -1});
    const Array flat = matrices.reshape(ir::join(ir::drop(x.shape(), axes), rows * columns));
    const std::int64_t k = std::clamp(options.offset.value, -rows, columns);
    const std::int64_t length = k >= 0 ? std::min(rows, columns - k) : std::min(rows + k, columns);
    return weak_like(strict::slice_axis(flat, flat.ndim() - 1, first_on_diagonal(k, columns),
                                        length, columns + 1),
                     x);
  });
}

Array trace(Operand x, const DiagonalOptions& options) {
  return public_call("trace", x.location(),
                     [&] { return sum(diagonal(std::move(x), options), {.axis = -1}); });
}

Array diag(Operand x, std::int64_t k) {
  return public_call("diag", x.location(), [&]() -> Array {
    if (x.ndim() == 2) return diagonal(std::move(x), {.offset = k});
    if (x.ndim() != 1) fail("needs a vector or a matrix, not {}", format_as(x.type()));
    const std::int64_t size = x.size() + std::abs(k);
    check_shape({size, size});
    if (x.size() == 0) return weak_like(zeros_of({x.dtype(), {size, size}}), x);
    const std::int64_t first = first_on_diagonal(k, size),
                       last = first + (x.size() - 1) * (size + 1);
    const Array flat =
        strict::pad(x, scalar_of(0, x.dtype()), {first, size * size - last - 1, size});
    return weak_like(flat.reshape({size, size}), x);
  });
}

Array tril(Operand x, std::int64_t k) { return triangle("tril", x, k, less_equal); }
Array triu(Operand x, std::int64_t k) { return triangle("triu", x, k, greater_equal); }

Array diagonal(Operand x) { return diagonal(std::move(x), {}); }
Array trace(Operand x) { return trace(std::move(x), {}); }
Array diag(Operand x) { return diag(std::move(x), 0); }
Array tril(Operand x) { return tril(std::move(x), 0); }
Array triu(Operand x) { return triu(std::move(x), 0); }

}  // namespace weft
