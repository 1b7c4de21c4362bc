// Classes that are trees by way of other trees: a user's through `Tree`, and those of the standard
// library and of Weft through `BuiltinTree`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/core/ops/options.h"
#include "weft/core/tree/type_names.h"
#include "weft/runtime/device.h"

namespace weft {

/// Specialise this to make a class a tree. `static Parts flatten(const T&)` gives its contents as
/// any other tree, such as a tuple, and `static T unflatten(Parts)` puts them together again.
template <class T>
struct Tree;

namespace detail {

template <class T>
concept CustomTree = requires(const T& tree) { Tree<T>::unflatten(Tree<T>::flatten(tree)); };

/// Has the two functions of a `Tree`, for the classes below.
template <class T>
struct BuiltinTree {};

template <class T>
using Adapter = std::conditional_t<CustomTree<T>, Tree<T>, BuiltinTree<T>>;

template <class T>
struct WithoutReferences {
  using Type = T;
};
template <class... Ts>
struct WithoutReferences<std::tuple<Ts...>> {
  using Type = std::tuple<std::remove_cvref_t<Ts>...>;
};
template <class A, class B>
struct WithoutReferences<std::pair<A, B>> {
  using Type = std::pair<std::remove_cvref_t<A>, std::remove_cvref_t<B>>;
};

/// The tree that stands for a `T`. It holds values, even if `flatten` returns a `std::tie`.
template <class T>
using PartsOf = typename WithoutReferences<
    std::remove_cvref_t<decltype(Adapter<T>::flatten(std::declval<const T&>()))>>::Type;

template <class T>
  requires(is_standard<T>("stack", "queue")) ||
          (is_standard<T>("priority_queue") && std::is_empty_v<typename T::value_compare>)
struct BuiltinTree<T> {
  using Container = typename T::container_type;
  /// The container is a protected member.
  struct Opened : T {
    static constexpr auto kContainer = &Opened::c;
  };

  static const Container& flatten(const T& adapter) { return adapter.*Opened::kContainer; }
  static T unflatten(Container items) {
    T adapter;
    adapter.*Opened::kContainer = std::move(items);
    return adapter;
  }
};

template <class T>
  requires(is_standard<T>("complex"))
struct BuiltinTree<T> {
  using Parts = std::array<typename T::value_type, 2>;
  static Parts flatten(const T& number) { return {number.real(), number.imag()}; }
  static T unflatten(const Parts& parts) { return {parts[0], parts[1]}; }
};

template <class T>
  requires(is_standard<T>("duration"))
struct BuiltinTree<T> {
  static typename T::rep flatten(const T& duration) { return duration.count(); }
  static T unflatten(const typename T::rep& count) { return T(count); }
};

template <class T>
  requires(is_standard<T>("time_point"))
struct BuiltinTree<T> {
  static typename T::duration flatten(const T& time) { return time.time_since_epoch(); }
  static T unflatten(const typename T::duration& since_epoch) { return T(since_epoch); }
};

template <class T>
  requires(is_standard<T>("path"))
struct BuiltinTree<T> {
  static const std::string& flatten(const T& path) { return path.native(); }
  static T unflatten(std::string text) { return T(std::move(text)); }
};

template <class T>
  requires(is_standard<T>("bitset"))
struct BuiltinTree<T> {
  using Bits = std::array<bool, T().size()>;
  static Bits flatten(const T& set) {
    Bits bits;
    for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = set[i];
    return bits;
  }
  static T unflatten(const Bits& bits) {
    T set;
    for (std::size_t i = 0; i < bits.size(); ++i) set[i] = bits[i];
    return set;
  }
};

template <class T>
concept StandardNumber = (std::is_integral_v<T> && Number<T>) || std::is_same_v<T, float> ||
                         std::is_same_v<T, double> || std::is_same_v<T, long double>;

/// A number that the compiler adds to the language, such as `__int128` or `_Float16`.
template <class T>
concept ExtendedNumber = !std::is_class_v<T> && !std::is_union_v<T> && !std::is_enum_v<T> &&
                         !StandardNumber<T> && requires(T x) { x * x; };

template <class T>
concept RandomEngine =
    kStandardName<T>.ends_with("_engine") && std::has_unique_object_representations_v<T>;

/// Throws unless there are `size` bytes.
void copy_object_bytes(std::string_view bytes, void* object, std::size_t size);

template <class T>
  requires ExtendedNumber<T> || RandomEngine<T>
struct BuiltinTree<T> {
  static std::string flatten(const T& object) {
    return {reinterpret_cast<const char*>(&object), sizeof(T)};
  }
  static T unflatten(const std::string& bytes) {
    T object;
    copy_object_bytes(bytes, &object, sizeof(T));
    return object;
  }
};

template <>
struct BuiltinTree<Device> {
  static DeviceAddress flatten(Device device) { return address_of(device); }
  static Device unflatten(DeviceAddress address) { return Device(address); }
};

template <>
struct BuiltinTree<Flag> {
  static bool flatten(Flag flag) { return flag; }
  static Flag unflatten(bool value) { return value; }
};

template <>
struct BuiltinTree<OptionalInteger> {
  static std::optional<std::int64_t> flatten(const OptionalInteger& integer) { return integer; }
  static OptionalInteger unflatten(std::optional<std::int64_t> integer) {
    return integer ? OptionalInteger(*integer) : OptionalInteger();
  }
};

}  // namespace detail
}  // namespace weft
