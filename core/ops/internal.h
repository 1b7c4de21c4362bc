// What operations and rules are built with: promotion, checks of axes and shapes, and a strict
// function for each primitive that has parameters. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>

#include "weft/base/fail.h"
#include "weft/core/bind.h"
#include "weft/core/default_floats.h"
#include "weft/core/ops/ops.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"

namespace weft::detail {

// Promotion.

/// Such a result is weak, because no float of the user's chose f64. So `x / sqrt(sum(counts))`
/// keeps the dtype of `x`.
inline bool is_f64_of_integers(DType result, DType operand) {
  return is_double(result) && is_integer(operand);
}

/// The dtype that some operands have in common. Add each of them, then ask.
class Promotion {
 public:
  Promotion() = default;
  Promotion(const Operand& x, const Operand& y) { add(x).add(y); }
  explicit Promotion(std::span<const Array> arrays);

  Promotion& add(const Array& x) { return add(x, x.is_weak() ? kWeak : kStrong); }
  Promotion& add(const Operand& x) {
    return add(x, !x.is_weak() ? kStrong : is_bare_number(x) ? kBare : kWeak);
  }

  DType dtype() const { return dtype_; }
  bool is_weak() const { return firmness_ != kStrong; }
  /// Whether an f32 result would be that by default, and not because of an operand that the user
  /// made so. A bare float such as `0.5f` chooses f32 for integers, but yields to a default array.
  bool is_default() const { return !has_chosen_float_ && (has_default_ || !has_weak_float_); }

  /// `promote_to` for one of the operands. It keeps track of a default f32.
  Array convert(const Array& x, DType dtype) const;
  Array convert(const Array& x) const { return convert(x, dtype_); }
  /// Gives a result the weakness that the operands have together. It is no view of a `borrow`.
  Array mark(Array result) const {
    const bool yields = is_weak() || is_f64_of_integers(result.dtype(), dtype_);
    return with_weakness(unborrowed(std::move(result)), yields);
  }

 private:
  /// How firmly an operand holds on to its dtype.
  enum Firmness : std::uint8_t { kNothing, kBare, kWeak, kStrong };
  Promotion& add(const Array& x, Firmness firmness);

  DType dtype_ = bool_;
  Firmness firmness_ = kNothing;
  /// Which kinds of float narrower than f64 are among the operands.
  bool has_default_ = false, has_weak_float_ = false, has_chosen_float_ = false;
};

/// `x` as a strong array of the dtype that it is promoted to, which counts as chosen. If `x` is a
/// weak integer that does not fit, this throws, or else the traced code does when it runs.
Array promote_to(const Array& x, DType dtype);
/// An array, as weak as it was, and values to put into it, in one dtype. That is the array's,
/// unless it is a default f32 and the values are f64.
std::pair<Array, Array> promote_for_update(const Array& x, const Array& values);
/// The dtype to compare in: the common one, or a wider one where that would change the answer.
DType comparison_dtype(const Operand& x, const Operand& y);
/// Whether `number` is a weak float of the user's that takes the integers `array` to f32.
bool meets_integers(const Array& number, const Array& array);
/// The dtype that numbers of these dtypes have together. Unlike arrays, integers stay integers.
DType wider_dtype(DType a, DType b);
/// Throws if an integer would change on its way to another integer dtype.
void check_fits(ir::Scalar value, DType dtype);
/// Throws if `type` is complex and `dtype` is a real number.
void check_keeps_imaginary_parts(const ir::Type& type, DType dtype);
/// Throws if `x` is complex, for an operation that would not notice.
void check_real(const Array& x);
/// A float or complex dtype stays. Integers of 64 bits give f64, and all else f32.
DType float_dtype(DType dtype);
/// `x` in its `float_dtype`, as weak as it was. For integers, f32 is a default.
Array as_float(const Array& x);
/// `as_float`, and then complex.
Array as_complex(const Array& x);
/// `f` of the real parts of a complex array and `f` of the imaginary ones, as one array.
Array part_by_part(const Array& x, const std::function<Array(const Array&)>& f);
/// The dtype that sums and products of `count` elements have: 64 bits for integers, and for bools
/// the `index_dtype` that holds the count.
DType total_dtype(DType dtype, std::int64_t count);
/// f32 for f16 and bf16, which are too coarse to accumulate in. Other dtypes stay.
DType accumulator_dtype(DType dtype);
/// `x` as a strong array of its `accumulator_dtype`.
Array in_accumulator(const Array& x);
/// `result`, as weak as `source`. Even if the operation had nothing to do, it is no view of a
/// `borrow`.
inline Array weak_like(Array result, const Array& source) {
  const bool yields = source.is_weak() || is_f64_of_integers(result.dtype(), source.dtype());
  return with_weakness(unborrowed(std::move(result)), yields);
}

// Axes and shapes. These throw for the user's mistakes.

/// An axis of `type` as a number that is not negative. `added` more axes may be counted.
int normalize_axis(Axis axis, const ir::Type& type, int added = 0);
/// Distinct axes of `type`, in the order given.
Dims normalize_axes(const Dims& axes, const ir::Type& type, int added = 0);
/// The axes of `type` that an option selects, ascending.
Dims selected_axes(const Axes& axes, const ir::Type& type);
/// `shape` with its -1, if it has one, inferred so that it holds the elements of `type`.
Shape infer_shape(const Shape& shape, const ir::Type& type);
/// Throws if an extent is negative, or the array could not be addressed.
void check_shape(const Shape& shape);
/// The shape that two arrays broadcast to.
Shape broadcast_shape(const ir::Type& a, const ir::Type& b);
/// `shape` with extent 1 at `axes`.
Shape with_unit_axes(Shape shape, const Dims& axes);
/// The position of an option's text among its choices.
int choose(std::string_view option, std::string_view text,
           std::initializer_list<std::string_view> choices);
/// Throws unless an array of `type` broadcasts to `shape`.
void check_broadcasts_to(const ir::Type& type, const Shape& shape);

// Indices.

/// Integer indices in an `index_dtype` wide enough for their values and for `extent`.
Array as_indices(const Array& indices, std::int64_t extent);
/// `as_indices`, with the negative ones counted from the end.
Array wrap_negative(const Array& indices, std::int64_t extent);

// Constants, which cost nothing inside kernels.

/// A literal of `dtype`.
template <Number T>
Array scalar_of(T value, DType dtype) {
  return literal(ir::Scalar::of(value).astype(dtype));
}
Array zeros_of(const ir::Type& type);
Array ones_of(const ir::Type& type);
/// i32, or i64 if the positions along an axis of this extent need it.
DType index_dtype(std::int64_t extent);
/// 0, 1, ..., extent - 1 along `axis` of an array whose other `rank - 1` axes have extent 1.
Array positions_along(int axis, int rank, std::int64_t extent, DType dtype);
/// For each element of a matrix, the diagonal that it is on: its column less its row.
Array diagonal_numbers(std::int64_t rows, std::int64_t columns);

/// The primitives as functions. They promote nothing, take no negative axes, give strong arrays,
/// and bind nothing if there is nothing to do.
namespace strict {

Array convert(const Array& x, DType dtype);
Array bitcast(const Array& x, DType dtype);
Array select(const Array& predicate, const Array& on_true, const Array& on_false);
Array stop_gradient(const Array& x);
Array iota(DType dtype, const Shape& shape, int axis);
Array reshape(const Array& x, const Shape& shape);
Array broadcast(const Array& x, const Shape& shape);
Array transpose(const Array& x, const Dims& permutation);
Array move_axis(const Array& x, int source, int destination);
Array slice(const Array& x, ir::Slice slice);
/// `count` elements along one axis.
Array slice_axis(const Array& x, int axis, std::int64_t start, std::int64_t count,
                 std::int64_t step = 1);
Array reverse(const Array& x, const Dims& axes);
Array pad(const Array& x, const Array& value, ir::Pad pad);
Array concatenate(std::span<const Array> arrays, int axis);
/// `reduction` is one of `kReduceSum` and its kin.
Array reduce(const ir::PrimitiveWith<ir::Reduce>& reduction, const Array& x, const Dims& axes);
Array gather(const Array& x, std::span<const Array> indices, ir::Windows windows);
/// `update` is one of `kScatterSet` and its kin.
Array scatter(const ir::PrimitiveWith<ir::Windows>& update, const Array& x, const Array& values,
              std::span<const Array> indices, ir::Windows windows);
/// Row by row, the elements of `x` at `indices` along an axis, clamped. Other axes broadcast.
Array gather_along(const Array& x, const Array& indices, int axis);
Array dot(const Array& lhs, const Array& rhs, ir::Dot labels);

}  // namespace strict
}  // namespace weft::detail
