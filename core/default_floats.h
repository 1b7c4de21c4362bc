// Arrays that are f32 only because Weft had to choose, such as `linspace(0, 1, 5)` and
// `0.1 * arange(4)`. Internal.
//
// They are stored and computed in f32, and promote like any other. But each remembers how it was
// computed (core/trace/recipe.h), and where it meets f64 that is done again in f64. If the record
// would take too much, it is dropped, and meeting f64 is an error. What is computed from an f32
// that the user chose, such as data or a weight, is chosen too and has no record.
//
// A complex number goes the way of its parts, so here and in the recipes f32 stands for c64 too,
// and f64 for c128.
//
// Like weakness, this belongs to the handle. The IR and Weft's own interpreters never see it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "weft/base/lists.h"
#include "weft/core/bind.h"

namespace weft::detail {

inline bool is_default(const Array& array) { return Access::is_default(array); }

Mask default_flags(std::span<const Array> arrays);

/// The same elements, as if the user had asked for their dtype.
inline Array as_chosen(Array array) {
  if (is_default(array)) Access::set_origin(array, false, nullptr);
  return array;
}

/// An f32 array as a default one whose f64 value is not known. Other dtypes stay as they are.
Array as_default_without_recipe(Array array);
/// `array` as default or as chosen as `like`, which has the same elements.
Array with_origin_of(Array array, const Array& like);
/// An f32 array as a default one whose f64 value is at hand.
Array with_wide_value(Array array, const Array& wide);
/// `exact`, which is no f16 or bf16, converted to a default f32 or c64.
Array to_default(const Array& exact);
Array to_default(const Array& exact, DType dtype);
/// `array` in f64 or c128, with the digits that it has.
Array in_double(const Array& array);

/// Marks an f32 `result` as default. Its f64 value is `compute` of the operands, of which the
/// default ones are then f64.
Array made_by(Array result, std::span<const Array> operands, FlatFunction compute);
/// An array of another dtype that `compute` makes from nothing, so that no recipe need keep it.
Array reproducible(Array array, FlatFunction compute);
/// Marks the f32 results of an op as default, if all its f32 operands are default or are numbers.
void follow_op(const ir::Op& op, std::span<const Array> operands, std::span<Array> results);

/// An f32 array in f64, for a promotion. Throws if it is default and its f64 value is not known.
Array widen(const Array& array);
/// The same for a conversion that the user asked for, which settles for the f32 value.
Array widen_on_request(const Array& array);
/// The f64 value of a default array, if that is known.
std::optional<Array> wide_value(const Array& array);

/// How often f32 has met f64 on this thread. Code that leaves the counts as they were would have
/// done the same whichever of its arrays were default.
struct Meetings {
  std::int64_t all = 0;
  /// Those that the user did not ask for with a conversion.
  std::int64_t promotions = 0;
};
Meetings& meetings();
Meetings meetings_since(const Meetings& start);
/// The f64 value of an f32 array, for code that has had these meetings.
Array widen_for(const Meetings& met, const Array& array);
void note_promotion();

}  // namespace weft::detail
