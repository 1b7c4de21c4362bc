// Operations that rearrange, join and cut arrays.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft {

/// The same elements in another shape. One extent may be -1, to be inferred.
Array reshape(Operand x, const Shape& shape);
/// All elements along one axis.
Array ravel(Operand x);
/// The axes in reverse order.
Array transpose(Operand x);
/// Axis i of the result is axis `permutation[i]` of `x`.
Array transpose(Operand x, const Dims& permutation);
/// Exchanges two axes.
Array swapaxes(Operand x, int first, int second);
/// Moves axes to new positions, and keeps the others in order.
Array moveaxis(Operand x, const Dims& source, const Dims& destination);
/// Removes axes of extent 1: by default, all of them.
Array squeeze(Operand x);
Array squeeze(Operand x, const AxesOptions& options);
/// Inserts axes of extent 1 at these positions of the result.
Array expand_dims(Operand x, int axis);
Array expand_dims(Operand x, const AxesOptions& options);
// A template, so that it loses the tie when g++ 12 wrongly reads `{.axis = 0}` as a list.
template <class = void>
Array expand_dims(Operand x, const Dims& axes) {
  return expand_dims(std::move(x), AxesOptions{axes});
}
/// Repeats `x` along new leading axes and axes of extent 1.
Array broadcast_to(Operand x, const Shape& shape);
/// Reverses the order along axes: by default, all of them.
Array flip(Operand x);
Array flip(Operand x, const AxesOptions& options);

struct JoinOptions {
  Axis axis = 0;
};
/// Joins arrays along an axis that they have.
Array concatenate(const std::vector<Array>& arrays, const JoinOptions& options = {},
                  Location location = Location::current());
/// Joins arrays of one shape along a new axis.
Array stack(const std::vector<Array>& arrays, const JoinOptions& options = {},
            Location location = Location::current());

namespace detail {
/// A number of equal parts, or a list of the positions to cut at.
struct Sections {
  template <std::integral T>
  Sections(T parts) : count(static_cast<std::int64_t>(parts)) {}
  Sections(std::initializer_list<AnyInteger> list) : cuts(list) {}
  template <std::integral T>
  Sections(const std::vector<T>& list) : cuts(list) {}
  std::optional<std::int64_t> count;
  Dims cuts;
};
}  // namespace detail

/// Cuts an array into equal parts, `split(x, 3)`, or before positions, `split(x, {2, 5})`.
std::vector<Array> split(Operand x, const detail::Sections& sections,
                         const JoinOptions& options = {});
/// The slices along an axis: the inverse of `stack`.
std::vector<Array> unstack(Operand x, const JoinOptions& options = {});

/// Repeats the whole array along each axis.
Array tile(Operand x, const Dims& repetitions);

struct RepeatOptions {
  Axis axis = none;
};
/// Repeats each element along an axis. `repeats` is one count, or one for each element.
Array repeat(Operand x, const Dims& repeats, const RepeatOptions& options = {});

/// Rotates elements towards higher indices. With no axis, it rotates the flattened array.
Array roll(Operand x, const Dims& shift, const AxesOptions& options = {});
/// The same, by a scalar that may be traced.
Array roll(Operand x, const detail::ArrayOperand& shift, const AxesOptions& options = {});

struct PadOptions {
  /// "constant", "edge", "reflect", "symmetric" or "wrap".
  std::string_view mode = "constant";
  Array constant_values = 0;
};
/// Extends each axis at both ends.
Array pad(Operand x, const PadWidths& widths, const PadOptions& options = {});

struct DiagonalOptions {
  /// Counted upwards from the main diagonal.
  detail::AnyInteger offset = 0;
  Axis axis1 = 0;
  Axis axis2 = 1;
};
/// The diagonal of two axes, as a new last axis.
Array diagonal(Operand x);
Array diagonal(Operand x, const DiagonalOptions& options);
/// The sum of a diagonal.
Array trace(Operand x);
Array trace(Operand x, const DiagonalOptions& options);
/// Diagonal `k` of a matrix, or the matrix that has a vector there.
Array diag(Operand x);
Array diag(Operand x, std::int64_t k);
/// Zeros above diagonal `k` of the last two axes.
Array tril(Operand x);
Array tril(Operand x, std::int64_t k);
/// Zeros below diagonal `k` of the last two axes.
Array triu(Operand x);
Array triu(Operand x, std::int64_t k);

struct MeshgridOptions {
  /// "ij", or "xy", which exchanges the first two axes.
  std::string_view indexing = "xy";
};
/// The coordinates of every point of a grid, from those along each axis.
std::vector<Array> meshgrid(const std::vector<Array>& vectors, const MeshgridOptions& options = {},
                            Location location = Location::current());
std::pair<Array, Array> meshgrid(Operand x, Operand y, const MeshgridOptions& options = {});

struct DiffOptions {
  detail::AnyInteger n = 1;
  Axis axis = -1;
};
/// The differences between neighbours, taken `n` times.
Array diff(Operand x);
Array diff(Operand x, const DiffOptions& options);

}  // namespace weft
