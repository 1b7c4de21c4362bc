// `Array`, the value that every Weft program computes with, and `Operand`, what operations take.
#pragma once

#include <atomic>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/base/error.h"
#include "weft/ir/type.h"
#include "weft/runtime/device.h"
#include "weft/runtime/sharding.h"

namespace weft {

/// The absence of something: an axis that is not mapped, a bound that is not given.
struct None {
  friend bool operator==(None, None) = default;
};
inline constexpr None none;

class Array;
class Index;
class Operand;
class Updater;

namespace detail {

class InterpreterBase;

/// What an `Array` refers to: data, a number, or a tracer that stands for either.
struct Node {
  enum class Kind : std::uint8_t { kData, kNumber, kTracer };
  Kind kind;
  ir::Type type;
};

/// How to compute a default f32 array in f64. See core/default_floats.h.
struct Recipe;

/// The library's way into an `Array`.
struct Access;

[[noreturn]] void throw_empty_array(Location location);

// How handles tell a cached trace about themselves. See core/trace/watch.h.

/// How many recordings of reads are open on all threads, and how many have ever begun.
extern std::atomic<int> open_recordings;
extern std::atomic<std::uint32_t> begun_recordings;
void record_read(const Array& handle) noexcept;
inline void note_read(const Array& handle) {
  if (open_recordings.load(std::memory_order_relaxed) != 0) [[unlikely]]
    record_read(handle);
}
void report_assignment(const Array& handle) noexcept;

/// For a scope, what this thread reads is not something that a traced function has captured.
class UnwatchedReads {
 public:
  UnwatchedReads();
  UnwatchedReads(const UnwatchedReads&) = delete;
  UnwatchedReads& operator=(const UnwatchedReads&) = delete;
  ~UnwatchedReads();

 private:
  bool outer_;
};

/// `count` elements in the caller's memory, to be written.
struct HostTarget {
  DType dtype;
  void* data;
  std::size_t count;
};

}  // namespace detail

/// The view of a temporary array: a span that keeps its elements alive.
template <class T>
class HeldView : public std::span<const T> {
 public:
  HeldView(std::shared_ptr<const void> elements, std::size_t count)
      : std::span<const T>(static_cast<const T*>(elements.get()), count),
        elements_(std::move(elements)) {}

 private:
  std::shared_ptr<const void> elements_;
};

/// An immutable n-dimensional array. Copies are cheap, and threads may share them.
class Array {
 public:
  /// No array yet. Assign one before using it.
  Array() noexcept : node_(), recipe_() {}

  /// A weak scalar: it takes the dtype of the array that it meets.
  template <Number T>
  Array(T number) : Array(ir::Scalar::of(number), !std::is_same_v<T, bool>) {}

  // Only variables can be assigned to, so `x[0] = v` does not compile. Write `x.at(0).set(v)`.
  // Reference counts are kept out of line, so that users' files compile faster.
  Array(const Array&) noexcept;
  Array(Array&& other) noexcept
      : node_(std::move(other.node_)),
        recipe_(std::move(other.recipe_)),
        weak_(other.weak_),
        is_default_(other.is_default_) {
    if (other.is_watched()) detail::report_assignment(other);
  }
  Array& operator=(const Array&) & noexcept;
  Array& operator=(Array&&) & noexcept;
  ~Array() {
    if (node_ || is_watched()) release();
  }

  /// The dtype and the shape together.
  const ir::Type& type(Location location = Location::current()) const {
    if (!node_) detail::throw_empty_array(location);
    detail::note_read(*this);
    return node_->type;
  }
  /// The extents of all axes.
  const Shape& shape(Location location = Location::current()) const { return type(location).shape; }
  /// The extent of one axis. A negative axis counts from the end.
  std::int64_t shape(int axis, Location location = Location::current()) const;
  /// The number of axes.
  int ndim(Location location = Location::current()) const { return type(location).rank(); }
  /// The number of elements.
  std::int64_t size(Location location = Location::current()) const { return type(location).size(); }
  /// The type of the elements.
  DType dtype(Location location = Location::current()) const { return type(location).dtype; }
  /// Whether it comes from bare numbers alone, and so yields to the dtype of other arrays.
  bool is_weak() const { return weak_; }

  /// The devices of this process that hold the data.
  std::vector<Device> devices(Location location = Location::current()) const;
  /// The part that each of `devices()` holds.
  std::vector<Array> shards(Location location = Location::current()) const;
  /// How it is split over a mesh, if it lies on one. The rows of a `pmap` do not.
  std::optional<Sharding> sharding(Location location = Location::current()) const;
  /// What this process holds of it, on one device.
  Array local_part(Location location = Location::current()) const;

  /// The only element, converted to `T`. Throws if that is an integer too narrow for it, or if an
  /// imaginary part would be lost.
  template <Number T>
  T item(Location location = Location::current()) const {
    return only_element(dtype_of<T>(), location).template as<T>();
  }

  /// All elements in row-major order, converted to `T`. It throws as `item` does.
  template <Number T>
  std::vector<T> to_vector(Location location = Location::current()) const {
    // std::vector<bool> has no data().
    std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> elements;
    try {
      elements.resize(size(location));
    } catch (const std::bad_alloc&) {
      const detail::CallSite site("to_vector", location);
      detail::throw_out_of_memory();
    }
    read(dtype_of<T>(), elements.data(), location);
    if constexpr (std::is_same_v<T, bool>) {
      return {elements.begin(), elements.end()};
    } else {
      return elements;
    }
  }

  /// All elements in row-major order, where they lie. The span is valid until this variable is
  /// assigned to, moved from or destroyed. Throws unless the dtype is that of `T`, and the array is
  /// whole in the host's memory.
  template <Number T>
  std::span<const T> view(Location location = Location::current()) const& {
    const auto* first = static_cast<const T*>(elements_in_place(dtype_of<T>(), location).get());
    return std::span(first, size(location));
  }
  /// The same for a temporary, which then lives as long as the result.
  template <Number T>
  HeldView<T> view(Location location = Location::current()) const&& {
    return HeldView<T>(elements_in_place(dtype_of<T>(), location), size(location));
  }

  /// Writes what `to_vector` gives into a span, or a container that converts to one. Throws unless
  /// the sizes are equal.
  template <Number T>
  void copy_to(std::span<T> target, Location location = Location::current()) const {
    static_assert(!std::is_const_v<T>, "copy_to needs elements that it can write.");
    copy_into({dtype_of<T>(), target.data(), target.size()}, location);
  }
  template <class Container, class Span = decltype(std::span(std::declval<Container&>()))>
  void copy_to(Container&& target, Location location = Location::current()) const {
    copy_to(std::span<typename Span::element_type>(target), location);
  }

  /// Whether the only element is not zero. Throws if the value is not known, as under `jit`.
  explicit operator bool() const;

  /// The elements converted. Floats saturate into integers, and integers wrap. Complex numbers lose
  /// their imaginary parts.
  Array astype(DType dtype, Location location = Location::current()) const;
  /// One extent may be -1, to be inferred.
  Array reshape(const Shape& shape, Location location = Location::current()) const;
  /// The axes in reverse order.
  Array T(Location location = Location::current()) const;

  /// NumPy's basic and integer-array indexing.
  Array operator[](const Index& index) const;
  /// Selects elements to update in a copy: `x.at(i).set(v)`.
  Updater at(const Index& index) const;

  // These rebind the variable, and leave other copies as they were.
  Array& operator+=(Operand other) &;
  Array& operator-=(Operand other) &;
  Array& operator*=(Operand other) &;
  Array& operator/=(Operand other) &;
  Array& operator%=(Operand other) &;
  Array& operator&=(Operand other) &;
  Array& operator|=(Operand other) &;
  Array& operator^=(Operand other) &;
  Array& operator<<=(Operand other) &;
  Array& operator>>=(Operand other) &;

 private:
  friend struct detail::Access;
  Array(ir::Scalar number, bool weak);
  ir::Scalar only_element(DType target, Location location) const;
  void read(DType dtype, void* target, Location location) const;
  void copy_into(detail::HostTarget target, Location location) const;
  std::shared_ptr<const void> elements_in_place(DType dtype, Location location) const;
  void release() noexcept;
  bool is_watched() const { return is_watched_.load(std::memory_order_relaxed); }

  // The unions leave it to `release` to destroy these, so a moved-from handle ends without a call.
  union {
    std::shared_ptr<const detail::Node> node_;  // NOLINT(readability-identifier-naming)
  };
  union {
    std::shared_ptr<const detail::Recipe> recipe_;  // NOLINT(readability-identifier-naming)
  };
  bool weak_ = false;
  bool is_default_ = false;
  /// Whether a trace has read this very handle. Copies do not inherit it.
  mutable std::atomic<bool> is_watched_ = false;
  /// Tells which traces the handle is older than. Assigning to it does not change that.
  std::uint32_t birth_ = detail::begun_recordings.load(std::memory_order_relaxed);
};

/// The array as NumPy prints it. It also lets fmt print an array.
std::string format_as(const Array& array);
std::ostream& operator<<(std::ostream& out, const Array& array);

/// An array or a bare number, with the line that passed it. Operators cannot have default
/// arguments, so this is how they learn where they were called.
class Operand : public Array {
 public:
  Operand(Array array, Location location = Location::current());
  template <Number T>
  Operand(T number, Location location = Location::current())
      : Array(number), location_(location), is_bare_number_(true) {}
  /// In Eigen, `u.transpose() * v` converts to its element. C++ would not chain the conversions.
  template <class T>
    requires requires(const T& product) { product.operator const Array(); }
  Operand(const T& product, Location location = Location::current())
      : Operand(product.operator const Array(), location) {}

  /// The line of the call that it is an argument of.
  Location location() const { return location_; }

 private:
  friend struct detail::Access;
  Location location_;
  bool is_bare_number_ = false;
};

namespace detail {

struct Access {
  static const std::shared_ptr<const Node>& node(const Array& array) { return array.node_; }
  static Array wrap(std::shared_ptr<const Node> node) {
    Array array;
    array.node_ = std::move(node);
    return array;
  }
  static Array number(ir::Scalar value) { return {value, false}; }
  static bool is_bare_number(const Operand& operand) { return operand.is_bare_number_; }
  static void set_weak(Array& array, bool weak) { array.weak_ = weak; }
  static bool is_default(const Array& array) { return array.is_default_; }
  static const std::shared_ptr<const Recipe>& recipe(const Array& array) { return array.recipe_; }
  static void set_origin(Array& array, bool is_default, std::shared_ptr<const Recipe> recipe) {
    array.is_default_ = is_default;
    array.recipe_ = std::move(recipe);
  }
  static std::uint32_t birth(const Array& handle) { return handle.birth_; }
  static void set_watched(const Array& handle, bool is_watched) {
    handle.is_watched_.store(is_watched, std::memory_order_relaxed);
  }
};

/// Whether the handle is default-constructed or moved from. Transformations use such a handle for a
/// value that is absent, such as a tangent that is known to be zero.
inline bool is_absent(const Array& array) { return !Access::node(array); }

/// Whether the caller wrote a number, and not an array, however weak.
inline bool is_bare_number(const Operand& operand) { return Access::is_bare_number(operand); }

/// Weakness belongs to the handle alone. The IR and the transformations never see it.
inline Array with_weakness(Array array, bool weak) {
  Access::set_weak(array, weak);
  return array;
}

/// A scalar that traces record as a literal. It is not weak.
inline Array literal(ir::Scalar value) { return Access::number(value); }
/// The value of a literal or a bare number, or null for any other array.
const ir::Scalar* literal_value(const Array& array);

/// An array with a copy of `type.bytes()` bytes.
Array copy_from_host(const ir::Type& type, const void* data);
/// An array that reads the caller's memory in place.
Array borrow_from_host(const ir::Type& type, const void* data);
/// The same array, or a copy if it reads the caller's memory.
Array unborrowed(Array array);
/// The elements in host memory, which stay valid while the pointer is held. Throws if the value is
/// not known.
std::shared_ptr<const void> host_data(const Array& array);
/// Writes them to the host's memory as `dtype`. Throws if one does not fit.
void copy_to_host(const Array& array, DType dtype, void* target);

}  // namespace detail
}  // namespace weft
