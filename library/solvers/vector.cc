#include "weft/library/solvers/vector.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tape.h"

namespace weft::detail::solving {
namespace {

bool has_dtype(const Vector& v, DType dtype) {
  return std::ranges::any_of(v.leaves, [&](const Array& leaf) { return leaf.dtype() == dtype; });
}

Vector widened(const Vector& v) {
  return {each(v.leaves, [](const Array& leaf) { return strict::convert(leaf, f64); })};
}

}  // namespace

std::int64_t Vector::size() const {
  std::int64_t total = 0;
  for (const Array& leaf : leaves) total += leaf.size();
  return total;
}

DType Vector::dtype() const { return has_dtype(*this, f64) ? f64 : f32; }

double Vector::epsilon() const {
  return has_dtype(*this, f32) ? std::numeric_limits<float>::epsilon()
                               : std::numeric_limits<double>::epsilon();
}

VectorFunction on_vectors(FlatFunction f) {
  return [f = std::move(f)](const Vector& v) { return Vector{f(v.leaves)}; };
}

FlatFunction on_arrays(VectorFunction f) {
  return [f = std::move(f)](std::span<const Array> leaves) { return f({joined(leaves)}).leaves; };
}

Array ratio(const Array& x, const Array& divisor) {
  return where(divisor == 0, 0, x / where(divisor == 0, 1, divisor));
}

Vector operator+(const Vector& a, const Vector& b) {
  return tree_map([](const Array& x, const Array& y) { return x + y; }, a, b);
}

Vector operator-(const Vector& a, const Vector& b) {
  return tree_map([](const Array& x, const Array& y) { return x - y; }, a, b);
}

Vector operator*(const Array& factor, const Vector& v) {
  return {each(v.leaves,
               [&](const Array& x) { return as_chosen(strict::convert(factor, x.dtype())) * x; })};
}

Vector divided(const Vector& v, const Array& divisor) {
  const Array safe = where(divisor == 0, 1, divisor);
  return {each(v.leaves,
               [&](const Array& x) { return x / as_chosen(strict::convert(safe, x.dtype())); })};
}

Vector zeros_as(const Vector& like) {
  return {each(like.leaves, [](const Array& leaf) { return as_chosen(zeros_of(leaf.type())); })};
}

Vector ones_as(const Vector& like) {
  return {each(zeros_as(like).leaves, [](const Array& zero) { return 1 + zero; })};
}

Vector times_each(const Vector& a, const Vector& b) {
  return tree_map([](const Array& x, const Array& y) { return x * y; }, a, b);
}

Vector over_each(const Vector& a, const Vector& b) {
  return tree_map([](const Array& x, const Array& y) { return x / y; }, a, b);
}

Vector magnitudes(const Vector& v) {
  return {each(v.leaves, [](const Array& leaf) { return abs(leaf); })};
}

Array is_within(const Vector& v, const Vector& bounds) {
  Array holds = flag(true);
  for (std::size_t i = 0; i < v.leaves.size(); ++i) {
    holds = holds && all(abs(v.leaves[i]) <= bounds.leaves[i]);
  }
  return holds;
}

Vector irregular(const Vector& like) {
  return {each(like.leaves, [](const Array& leaf) {
    const Array position = strict::reshape(strict::iota(f64, {leaf.size()}, 0), leaf.shape());
    return as_chosen(strict::convert(cos(square(position)), leaf.dtype()));
  })};
}

Array inner(const Vector& a, const Vector& b) {
  Array total;
  for (std::size_t i = 0; i < a.leaves.size(); ++i) {
    total = add_tangents(total, strict::convert(sum(a.leaves[i] * b.leaves[i]), f64));
  }
  return or_zeros(total, {f64, {}});
}

Array wide_inner(const Vector& a, const Vector& b) { return inner(widened(a), widened(b)); }

Array length(const Vector& v) { return sqrt(wide_inner(v, v)); }

Array largest(const Vector& v) {
  Array most = real(0);
  for (const Array& leaf : v.leaves) {
    if (leaf.size() > 0) most = maximum(most, strict::convert(max(abs(leaf)), f64));
  }
  return most;
}

Array ravelled(const Vector& v, DType dtype) {
  if (v.leaves.empty()) return as_chosen(zeros_of({dtype, {0}}));
  const auto flat = [&](const Array& leaf) {
    return as_chosen(strict::convert(strict::reshape(leaf, {leaf.size()}), dtype));
  };
  return strict::concatenate(each(v.leaves, flat), 0);
}

Vector unravelled(const Array& flat, const Vector& like) {
  Vector v;
  for (std::int64_t start = 0; const Array& leaf : like.leaves) {
    const Array own = strict::slice_axis(flat, 0, leaf.size() == 0 ? 0 : start, leaf.size());
    v.leaves.push_back(
        as_chosen(strict::convert(strict::reshape(own, leaf.shape()), leaf.dtype())));
    start += leaf.size();
  }
  return v;
}

Vector room_for(std::int64_t rows, const Vector& like) {
  return {each(like.leaves, [&](const Array& leaf) {
    return as_chosen(unwritten({leaf.dtype(), ir::inserted(leaf.shape(), 0, rows)}));
  })};
}

Vector row_of(const Vector& rows, const Array& index) {
  return {each(rows.leaves, [&](const Array& leaf) { return read_row(leaf, index); })};
}

Vector with_row(const Vector& rows, const Array& index, const Vector& row) {
  return tree_map([&](const Array& all, const Array& one) { return write_row(all, index, one); },
                  rows, row);
}

}  // namespace weft::detail::solving
