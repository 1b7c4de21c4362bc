// The leaves of a tree as one vector. They stay apart, so each keeps its dtype and its sharding.
// Scalars are f64. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/transforms/control.h"

namespace weft::detail::solving {

struct Vector {
  Arrays leaves;

  std::int64_t size() const;
  /// The widest dtype of a leaf, and the spacing of the narrowest one at 1.
  DType dtype() const;
  double epsilon() const;
};

using VectorFunction = std::function<Vector(const Vector&)>;
VectorFunction on_vectors(FlatFunction f);
FlatFunction on_arrays(VectorFunction f);

inline Array real(double value) { return scalar_of(value, f64); }
inline Array count(std::int64_t value) { return scalar_of(value, i32); }
inline Array flag(bool value) { return scalar_of(value, bool_); }
/// `x / divisor`, or 0 where that is 0.
Array ratio(const Array& x, const Array& divisor);

Vector operator+(const Vector& a, const Vector& b);
Vector operator-(const Vector& a, const Vector& b);
Vector operator*(const Array& factor, const Vector& v);
/// `v / divisor`, or `v` if that is 0.
Vector divided(const Vector& v, const Array& divisor);
Vector zeros_as(const Vector& like);
Vector ones_as(const Vector& like);
/// Element by element.
Vector times_each(const Vector& a, const Vector& b);
Vector over_each(const Vector& a, const Vector& b);
Vector magnitudes(const Vector& v);
/// Whether no element of `v` is greater in magnitude than that of `bounds`.
Array is_within(const Vector& v, const Vector& bounds);
/// Fixed numbers between -1 and 1 that follow no pattern, to probe an operator with.
Vector irregular(const Vector& like);

/// Each leaf's products are summed in its own dtype.
Array inner(const Vector& a, const Vector& b);
/// The same in f64, where those of f32 cannot overflow.
Array wide_inner(const Vector& a, const Vector& b);
Array length(const Vector& v);
/// The greatest magnitude of an element.
Array largest(const Vector& v);

/// All elements along one axis, and back.
Array ravelled(const Vector& v, DType dtype);
Vector unravelled(const Array& flat, const Vector& like);

/// Room for some vectors, of which each must be written before it is read.
Vector room_for(std::int64_t rows, const Vector& like);
Vector row_of(const Vector& rows, const Array& index);
Vector with_row(const Vector& rows, const Array& index, const Vector& row);

/// `where` on the leaves of two trees.
template <class T>
T pick(const Array& condition, const T& on_true, const T& on_false) {
  return tree_map([&](const Array& a, const Array& b) { return strict::select(condition, a, b); },
                  on_true, on_false);
}

/// A `while_loop` whose equations keep the line of the user who called the solver.
template <class State, class Test, class Step>
State iterate(const State& start, const Test& goes_on, const Step& step,
              const LoopOptions& options = {}) {
  const auto flat_test = [&](std::span<const Array> leaves) {
    return Arrays{goes_on(with_leaves(start, leaves))};
  };
  const auto flat_step = [&](std::span<const Array> leaves) {
    return tree_leaves<State>(step(with_leaves(start, leaves)));
  };
  return with_leaves(start, while_flat(flat_test, flat_step, tree_leaves(start), options));
}

}  // namespace weft::detail::solving
