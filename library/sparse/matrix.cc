// A product is a gather and a scatter, so it has their derivatives, batching and sharding.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <tuple>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/constant_value.h"
#include "weft/library/sparse.h"
#include "weft/library/sparse/index_array.h"

namespace weft::sparse {

using namespace detail;

struct Pattern::Parts {
  Array rows, columns;
  Shape shape;
};

namespace {

using Indices = std::vector<std::int64_t>;

bool are_same(const Array& a, const Array& b) {
  if (Access::node(a) == Access::node(b)) return true;
  if (is_tracer(a) || is_tracer(b) || a.type() != b.type()) return false;
  return a.size() == 0 ||
         std::memcmp(host_data(a).get(), host_data(b).get(), a.type().bytes()) == 0;
}

void check_triplets(const Array& rows, const Array& columns, const Shape& shape) {
  if (shape.size() != 2) fail("the shape of a matrix has two extents, not {}", shape);
  if (std::min(shape[0], shape[1]) < 0) fail("the shape {} has a negative extent", shape);
  if (rows.ndim() != 1 || columns.shape() != rows.shape()) {
    fail("the rows {} and the columns {} must be vectors of one length", rows.type(),
         columns.type());
  }
  if (rows.size() > 0 && !(is_integer(rows.dtype()) && is_integer(columns.dtype()))) {
    fail("the rows {} and the columns {} must be integers", rows.type(), columns.type());
  }
}

Indices known_indices(const char* name, const Array& indices, std::int64_t extent) {
  Indices list = indices.to_vector<std::int64_t>();
  for (const std::int64_t index : list) {
    if (index >= 0 && index < extent) continue;
    fail("{0} {1} is out of range for a matrix of {2} {0}s", name, index, extent);
  }
  return list;
}

Array traced_indices(const std::string& name, const Array& indices, std::int64_t extent) {
  const Array wide = as_indices(indices, extent);
  bind_all(ir::kCheck({"a " + name + " of the sparse matrix is out of range"}),
           Arrays{wide >= 0 && wide < extent});
  return wide;
}

/// Drops each position that an earlier one repeats. Gives the new place of each that there was.
Indices merge_repeats(Indices& rows, Indices& columns) {
  const auto position = [&](std::int64_t k) { return std::pair(rows[k], columns[k]); };
  Indices order(rows.size()), first(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, position);
  for (std::size_t i = 0; i < order.size(); ++i) {
    const bool repeats = i > 0 && position(order[i]) == position(order[i - 1]);
    first[order[i]] = repeats ? first[order[i - 1]] : order[i];
  }
  Indices places(rows.size());
  std::int64_t count = 0;
  for (std::int64_t k = 0; k < std::ssize(places); ++k) {
    places[k] = first[k] == k ? count++ : places[first[k]];
    std::tie(rows[places[k]], columns[places[k]]) = position(k);
  }
  rows.resize(count);
  columns.resize(count);
  return places;
}

/// The sums of the slices along `axis` that have each id, in the dtype of the terms.
Array add_by_id(const Array& terms, int axis, const Array& ids, std::int64_t count) {
  const Array totals = segment_sum(strict::move_axis(terms, axis, 0), ids, count);
  return strict::move_axis(strict::convert(totals, terms.dtype()), 0, axis);
}

const Array& checked_values(const Matrix& a) {
  const Location location = current_site().location;
  const std::int64_t count = a.rows(location).size();
  if (a.values.ndim(location) == 0 || a.values.shape(-1) != count) {
    fail("the matrix has {} entries, but its values are {}", count, a.values.type());
  }
  return a.values;
}

[[noreturn]] void fail_to_multiply(const Matrix& a, const Array& x) {
  fail("cannot multiply a sparse matrix of shape {} and {}: the inner extents must match",
       a.shape(), x.type());
}

/// The product over the second last axis of `x`, or its only one.
Array product(const Matrix& a, const Array& x) {
  const bool is_vector = x.ndim() == 1;
  const Array entries = take(x, a.columns(), {.axis = is_vector ? -1 : -2, .mode = "clip"});
  const Array& values = checked_values(a);
  const Array terms = (is_vector ? values : expand_dims(values, -1)) * entries;
  return add_by_id(terms, terms.ndim() - (is_vector ? 1 : 2), a.rows(), a.shape()[0]);
}

}  // namespace

Pattern::Pattern(Array rows, Array columns, Shape shape)
    : parts_(
          std::make_shared<Parts>(Parts{std::move(rows), std::move(columns), std::move(shape)})) {}

const Pattern::Parts& Pattern::parts(Location location) const {
  if (parts_) return *parts_;
  const CallSite site("sparse::Matrix", location);
  fail("the matrix has no pattern yet: make it with from_triplets");
}

// A trace must not watch these handles, since an equal pattern may take their place.

Array Pattern::rows(Location location) const {
  const UnwatchedReads unwatched;
  return parts(location).rows;
}

Array Pattern::columns(Location location) const {
  const UnwatchedReads unwatched;
  return parts(location).columns;
}

const Shape& Pattern::shape(Location location) const { return parts(location).shape; }

bool Pattern::operator==(const Pattern& other) const {
  if (parts_ == other.parts_) return true;
  return parts_ && other.parts_ && shape() == other.shape() && are_same(rows(), other.rows()) &&
         are_same(columns(), other.columns());
}

Pattern::Saved Pattern::saved_arrays() const {
  if (!parts_) return {};
  return {rows(), columns(), copy_from_host({i64, 2}, shape().begin())};
}

Pattern Pattern::from_saved_arrays(const Saved& saved) {
  const Shape shape = saved.shape.to_vector<std::int64_t>();
  check_triplets(saved.rows, saved.columns, shape);
  return {index_array(known_indices("row", saved.rows, shape[0]), shape[0]),
          index_array(known_indices("column", saved.columns, shape[1]), shape[1]), shape};
}

Matrix from_triplets(Operand rows, Operand columns, Operand values, const Shape& shape) {
  return public_call("sparse::from_triplets", rows.location(), [&]() -> Matrix {
    check_triplets(rows, columns, shape);
    if (values.ndim() != 0 && values.shape() != rows.shape()) {
      fail("{} entries need as many values, not {}", rows.size(), values.type());
    }
    const Array terms = with_weakness(broadcast_to(values, rows.shape()), false);
    const std::optional<Array> known_rows = constant_value(rows);
    const std::optional<Array> known_columns = constant_value(columns);
    if (!known_rows || !known_columns) {
      return {terms, Pattern(traced_indices("row", rows, shape[0]),
                             traced_indices("column", columns, shape[1]), shape)};
    }
    Indices row_list = known_indices("row", *known_rows, shape[0]);
    Indices column_list = known_indices("column", *known_columns, shape[1]);
    const Indices places = merge_repeats(row_list, column_list);
    const std::int64_t count = std::ssize(row_list);
    return {count == terms.size() ? terms : add_by_id(terms, 0, index_array(places, count), count),
            Pattern(index_array(row_list, shape[0]), index_array(column_list, shape[1]), shape)};
  });
}

Array to_dense(const Matrix& a, Location location) {
  return public_call("sparse::to_dense", location, [&] {
    const Array& values = checked_values(a);
    const Shape shape = ir::join(ir::subrange(values.shape(), 0, values.ndim() - 1), a.shape());
    check_shape(shape);
    const std::int64_t size = ir::product(a.shape());
    const Array places = a.rows().astype(index_dtype(size)) * a.shape()[1] + a.columns();
    return add_by_id(values, values.ndim() - 1, places, size).reshape(shape);
  });
}

Matrix transpose(const Matrix& a, Location location) {
  const CallSite site("sparse::transpose", location);
  return {a.values, Pattern(a.columns(), a.rows(), {a.shape()[1], a.shape()[0]})};
}

Array matmul(const Matrix& a, Operand x) {
  return public_call("sparse::matmul", x.location(), [&] {
    if (x.ndim() == 0 || x.shape(x.ndim() == 1 ? -1 : -2) != a.shape()[1]) fail_to_multiply(a, x);
    return product(a, x);
  });
}

Array matmul(Operand x, const Matrix& a) {
  return public_call("sparse::matmul", x.location(), [&] {
    if (x.ndim() == 0 || x.shape(-1) != a.shape()[0]) fail_to_multiply(a, x);
    if (x.ndim() == 1) return product(transpose(a), x);
    return swapaxes(product(transpose(a), swapaxes(x, -1, -2)), -1, -2);
  });
}

}  // namespace weft::sparse
