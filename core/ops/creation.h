// Making arrays: from C++ data, or from a shape and a rule. Data keeps its C++ type, and all else
// defaults to f32 or i32. A default f32 that meets f64 has the value that f64 would have given.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/array.h"
#include "weft/core/ops/options.h"

namespace weft {
namespace detail {

/// A number, an array, or a list of these: whatever nested braces can hold. A list is not copied,
/// so this must not outlive the call that it is an argument of.
struct NestedList {
  template <Number T>
  NestedList(T value, Location caller = Location::current())
      : number(ir::Scalar::of(value)), location(caller) {}
  template <std::derived_from<Array> T>
  NestedList(const T& value, Location caller = Location::current())
      : array(value), location(caller) {}
  NestedList(std::initializer_list<NestedList> items, Location caller = Location::current());
  template <class T>
  NestedList(const std::vector<T>& items, Location caller = Location::current())
      : list(&items), size(std::ssize(items)), item_of(item_of_vector<T>), location(caller) {
    if constexpr (Number<T>) row = {dtype_of<T>(), copy_vector<T>};
  }

  NestedList item(std::int64_t i) const { return item_of(list, i); }

  /// A list of numbers of one type, which can be copied all at once.
  struct Row {
    DType dtype;
    void (*copy)(const void* list, void* target);
  };

  std::optional<ir::Scalar> number;
  std::optional<Array> array;
  const void* list = nullptr;
  std::int64_t size = 0;
  NestedList (*item_of)(const void* list, std::int64_t i) = nullptr;
  std::optional<Row> row;
  Location location;

 private:
  template <class T>
  static NestedList item_of_vector(const void* items, std::int64_t i) {
    return NestedList((*static_cast<const std::vector<T>*>(items))[static_cast<std::size_t>(i)]);
  }
  template <class T>
  static void copy_vector(const void* items, void* target) {
    const auto& numbers = *static_cast<const std::vector<T>*>(items);
    std::uninitialized_copy(numbers.begin(), numbers.end(), static_cast<T*>(target));
  }
};

Array nested_array(const NestedList& values, std::optional<DType> dtype);

template <class Range>
using IteratorOf = decltype(std::begin(std::declval<Range&>()));
template <class Range>
using ElementOf = std::iter_value_t<IteratorOf<Range>>;
template <class Range>
concept NumberRange = Number<ElementOf<Range>>;

/// A range whose type promises that its elements lie side by side. Having `data()` does not: a row
/// of a column-major matrix has that too.
template <class Range>
concept ContiguousRange = std::contiguous_iterator<IteratorOf<Range>> &&
                          requires(Range& range) { std::end(range) - std::begin(range); };
/// A range whose elements are in memory, though perhaps not side by side.
template <class Range>
concept StoredNumbers =
    NumberRange<Range> && std::is_lvalue_reference_v<std::iter_reference_t<IteratorOf<Range>>> &&
    requires(Range& range) { std::data(range); };

template <class T>
inline constexpr bool kIsSpan = false;
template <class T, std::size_t kExtent>
inline constexpr bool kIsSpan<std::span<T, kExtent>> = true;

/// `count` elements in the caller's memory.
struct HostElements {
  DType dtype;
  const void* data;
  std::size_t count;
};
Array copy_elements(HostElements elements, const Shape* shape, Location location);
Array borrow_elements(HostElements elements, const Shape& shape, Location location);
[[noreturn]] void throw_not_contiguous(Location location);

template <ContiguousRange Range>
HostElements contiguous_elements(Range& range) {
  return {dtype_of<ElementOf<Range>>(), std::to_address(std::begin(range)),
          static_cast<std::size_t>(std::end(range) - std::begin(range))};
}

template <NumberRange Range>
Array copy_range(Range& range, const Shape* shape, Location location) {
  using T = ElementOf<Range>;
  if constexpr (ContiguousRange<Range>) {
    return copy_elements(contiguous_elements(range), shape, location);
  } else if constexpr (requires { range.IsVectorAtCompileTime, range.eval().data(); }) {
    // A vector of Eigen's. Its iterators would compute a whole product for each element.
    const auto& plain = range.eval();
    return copy_elements({dtype_of<T>(), plain.data(), static_cast<std::size_t>(plain.size())},
                         shape, location);
  } else {
    // std::vector<bool> has no data().
    std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> elements;
    for (const T element : range) elements.push_back(element);
    return copy_elements({dtype_of<T>(), elements.data(), elements.size()}, shape, location);
  }
}

template <StoredNumbers Range>
HostElements elements_in_place(Range& range, Location location) {
  if constexpr (ContiguousRange<Range>) {
    return contiguous_elements(range);
  } else {
    const auto* const first = std::data(range);
    std::size_t count = 0;
    for (const auto& element : range) {
      if (&element != first + count++) throw_not_contiguous(location);
    }
    return {dtype_of<ElementOf<Range>>(), first, count};
  }
}

}  // namespace detail

/// An array of the numbers or arrays in nested braces: `array({{1, 2}, {3, 4}})`.
Array array(const detail::NestedList& values);
/// The same, converted to `dtype`.
template <std::same_as<DType> D>
Array array(const detail::NestedList& values, D dtype) {
  return detail::nested_array(values, dtype);
}
/// The same, in another shape.
Array array(const detail::NestedList& values, const Shape& shape);

/// A one-dimensional copy of a range of numbers.
template <detail::NumberRange Range>
Array array(Range&& values) {
  return detail::copy_range(values, nullptr, Location());
}
/// The same, converted to `dtype`.
template <detail::NumberRange Range, std::same_as<DType> D>
Array array(Range&& values, D dtype, Location location = Location::current()) {
  return detail::copy_range(values, nullptr, location).astype(dtype, location);
}
/// A copy of numbers in row-major order. One extent may be -1, to be inferred.
template <detail::NumberRange Range>
Array array(Range&& values, const Shape& shape, Location location = Location::current()) {
  return detail::copy_range(values, &shape, location);
}

/// An array that reads the caller's memory, which must outlive it and stay unchanged. Throws
/// unless the elements lie side by side.
template <class Range>
  requires detail::StoredNumbers<const std::remove_cvref_t<Range>> &&
           (std::is_lvalue_reference_v<Range> || detail::kIsSpan<std::remove_cv_t<Range>>)
Array borrow(Range&& values, const Shape& shape = {-1}, Location location = Location::current()) {
  return detail::borrow_elements(detail::elements_in_place(std::as_const(values), location), shape,
                                 location);
}

/// An array of zeros.
Array zeros(const Shape& shape, std::optional<DType> dtype = {},
            Location location = Location::current());
/// An array of ones.
Array ones(const Shape& shape, std::optional<DType> dtype = {},
           Location location = Location::current());
/// `value` broadcast to `shape`.
Array full(const Shape& shape, Operand value, std::optional<DType> dtype = {});

/// Zeros with the shape and dtype of `x`.
Array zeros_like(Operand x);
Array zeros_like(Operand x, DType dtype);
/// Ones with the shape and dtype of `x`.
Array ones_like(Operand x);
Array ones_like(Operand x, DType dtype);
/// `value` with the shape and dtype of `x`.
Array full_like(Operand x, Operand value, std::optional<DType> dtype = {});

/// start, start + step, ... up to but not including `stop`. The bounds cannot be traced.
Array arange(Operand stop, std::optional<DType> dtype = {});
Array arange(Operand start, Operand stop, std::optional<DType> dtype = {});
Array arange(Operand start, Operand stop, Operand step, std::optional<DType> dtype = {});

struct LinspaceOptions {
  detail::Flag endpoint = true;
  std::optional<DType> dtype = {};
};
/// `count` evenly spaced values from `start` to `stop`, along a new first axis.
Array linspace(Operand start, Operand stop, std::int64_t count = 50,
               const LinspaceOptions& options = {});
Array linspace(Operand start, Operand stop, std::int64_t count, DType dtype);

/// The identity matrix.
Array eye(std::int64_t size, std::optional<DType> dtype = {},
          Location location = Location::current());
/// A matrix with ones on diagonal `k`, counted upwards from the main one.
Array eye(std::int64_t rows, std::int64_t columns, std::int64_t k = 0,
          std::optional<DType> dtype = {}, Location location = Location::current());

}  // namespace weft
