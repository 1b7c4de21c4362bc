// Which types are trees, and what a type of tree can hold. A type that is not known is refused,
// because an array could hide in it.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "weft/base/aggregate.h"
#include "weft/core/array.h"
#include "weft/core/tree/adapters.h"
#include "weft/core/tree/static.h"
#include "weft/core/tree/type_names.h"

namespace weft::detail {

enum class TreeKind : std::uint8_t {
  kArray,
  /// A number or an enum.
  kScalar,
  kText,
  kEmpty,
  /// A pointer to a function or to a member.
  kCodePointer,
  kStatic,
  /// A class with a `Tree` or a `BuiltinTree`.
  kAdapted,
  kStruct,
  /// A `std::tuple` or a `std::pair`.
  kTuple,
  kFixedArray,
  kSequence,
  /// A map or a set.
  kKeyed,
  kOptional,
  kVariant,
  kSharedPointer,
  kRefused,
};

template <class T>
concept TextView = std::is_same_v<T, const char*> || std::is_same_v<T, std::string_view>;
template <class T>
concept Text = TextView<T> ||
               (kIsA<T, std::basic_string> && std::is_convertible_v<const T&, std::string_view>);

template <class T>
concept UnorderedContainer =
    is_standard<T>("unordered_map", "unordered_multimap", "unordered_set", "unordered_multiset");
template <class T>
concept Map = requires { typename T::mapped_type; };

/// Whether a container that is made from nothing orders or hashes as every other does.
template <class T>
concept HasStatelessFunctions =
    std::is_empty_v<typename T::key_compare> ||
    (std::is_empty_v<typename T::hasher> && std::is_empty_v<typename T::key_equal>);

/// The pointer's type must tell all that there is behind it.
template <class T>
concept PointerToWholeObject =
    !std::is_void_v<typename T::element_type> && requires(const T& pointer) { sizeof(*pointer); } &&
    (!std::is_polymorphic_v<typename T::element_type> || std::is_final_v<typename T::element_type>);

/// The kinds that most programs have come first, which saves compiling the later tests.
template <class T>
constexpr TreeKind find_kind() {
  using enum TreeKind;
  if constexpr (std::is_same_v<T, Array>) {
    return kArray;
  } else if constexpr (std::is_volatile_v<T> || std::is_array_v<T> || std::is_reference_v<T>) {
    return kRefused;
  } else if constexpr (CustomTree<T>) {
    return kAdapted;
  } else if constexpr (kIsA<T, std::tuple> || kIsA<T, std::pair>) {
    return kTuple;
  } else if constexpr (StandardNumber<T> || std::is_enum_v<T>) {
    return kScalar;
  } else if constexpr (Text<T>) {
    return kText;
  } else if constexpr (kIsA<T, std::vector> || kIsA<T, std::basic_string> ||
                       std::is_same_v<T, Dims>) {
    return kSequence;
  } else if constexpr (kIsStdArray<T>) {
    return kFixedArray;
  } else if constexpr (kIsA<T, std::optional>) {
    return kOptional;
  } else if constexpr (std::is_empty_v<T> || std::is_null_pointer_v<T>) {
    return kEmpty;
  } else if constexpr (PlainStruct<T>) {
    return kStruct;
  } else if constexpr (kIsA<T, Static>) {
    return kStatic;
  } else if constexpr (kIsA<T, std::variant>) {
    return kVariant;
  } else if constexpr (kIsA<T, std::shared_ptr>) {
    return PointerToWholeObject<T> ? kSharedPointer : kRefused;
  } else if constexpr (std::is_function_v<std::remove_pointer_t<T>> ||
                       std::is_member_pointer_v<T>) {
    return kCodePointer;
  } else if constexpr (is_standard<T>("map", "multimap", "set", "multiset") ||
                       UnorderedContainer<T>) {
    return kKeyed;
  } else if constexpr (is_standard<T>("deque", "list", "forward_list")) {
    return kSequence;
  } else {
    return requires { &BuiltinTree<T>::flatten; } ? kAdapted : kRefused;
  }
}

template <class T>
inline constexpr TreeKind kKindOf = find_kind<std::remove_const_t<T>>();

template <class T>
concept TupleTree = kIsA<T, std::tuple> || kIsA<T, std::pair> || kIsStdArray<T>;

/// A `std::tie` can be read, but a rebuilt one would have nothing to refer to.
template <class T>
inline constexpr bool kHasReferences = false;
template <class... Ts>
inline constexpr bool kHasReferences<std::tuple<Ts...>> = (std::is_reference_v<Ts> || ...);
template <class A, class B>
inline constexpr bool kHasReferences<std::pair<A, B>> = kHasReferences<std::tuple<A, B>>;

namespace fallback_equality {

struct Chosen {};
/// Loses to any `==` that takes a type exactly, and beats one that takes a base class.
template <class A, class B>
Chosen operator==(const A&, const B&);

template <class T>
concept IsChosen = requires(const T& x) {
  { x == x } -> std::same_as<Chosen>;
};

}  // namespace fallback_equality

/// Whether `==` is a member of a base that is a template on `T`, as in Eigen, and so sees all of
/// it.
template <class T>
concept HasEqualityOfTemplateBase = !std::is_aggregate_v<T> && requires(const T& x) {
  x.operator==(x);
} && !requires(const T& x) { x.operator==(AnyBaseOf<T>{}); };

/// Whether `==` takes a `T` itself. That of a base class, or of something that `T` converts to,
/// would miss members.
template <class T>
concept HasOwnEquality =
    std::equality_comparable<T> &&
    (!std::is_class_v<T> || !fallback_equality::IsChosen<T> || HasEqualityOfTemplateBase<T>);

/// Eigen's maps and expressions name the matrix that would own their elements.
template <class T>
concept MatrixView =
    requires { typename T::PlainObject; } && !std::is_same_v<typename T::PlainObject, T>;

/// Whether a type that is no tree is known to refer to something that it does not own. An aggregate
/// that cannot be assigned may have a reference among its members.
template <class T>
concept RefersElsewhere =
    is_standard<T>("basic_string_view", "reference_wrapper", "span") || MatrixView<T> ||
    (std::is_aggregate_v<T> && std::is_class_v<T> && !std::is_copy_assignable_v<T>);

/// What can occur anywhere in a type of tree, as bits.
struct Content {
  enum : unsigned {
    kArray = 1U << 0U,
    /// A floating-point number outside a `Static` or a key.
    kFloat = 1U << 1U,
    /// A view or a reference, such as a `TextView`. What it shows belongs to somebody else.
    kView = 1U << 2U,
    kSharedPointer = 1U << 3U,
    /// Something that can be compared and copied, but not made from the contents of a file.
    kOpaque = 1U << 4U,
    /// Something that can differ between trees whose leaves have the same paths.
    kValue = 1U << 5U,
    kRefused = 1U << 6U,
    /// A refused type that lacks `HasOwnEquality` too.
    kIncomparable = 1U << 7U,
    /// A refused class that makes the tree impossible to copy, such as a `std::unique_ptr`.
    kUncopyable = 1U << 8U,
    /// Every part of a tree, even one that has none of the above.
    kEverything = ~0U,
  };
};

/// `Enclosing` lists the classes that are being looked into, which ends a recursive type.
template <class T, class... Enclosing>
constexpr unsigned find_content();

template <class... Enclosing, template <class...> class List, class... Parts>
constexpr unsigned content_of_all(std::type_identity<List<Parts...>> /*parts*/) {
  return (find_content<std::remove_cvref_t<Parts>, Enclosing...>() | ... | 0U);
}

/// What makes a `Static` compare with `==` instead of part by part. In it a pointer is an address.
inline constexpr unsigned kNeedsEquality = Content::kRefused | Content::kSharedPointer;

template <class T>
constexpr unsigned content_of_static(unsigned inner) {
  if ((inner & Content::kArray) != 0) return Content::kRefused | Content::kIncomparable;
  if ((inner & kNeedsEquality) == 0) return inner & ~Content::kFloat;
  // The `==` of a standard container is that of its elements.
  const bool is_comparable =
      HasOwnEquality<T> && (kKindOf<T> == TreeKind::kStruct || !(inner & Content::kIncomparable));
  // A cache compares later calls with its copy, when what a view showed may be gone.
  if (is_comparable && !(inner & (Content::kView | Content::kUncopyable))) return Content::kOpaque;
  return Content::kRefused | Content::kIncomparable | (inner & Content::kUncopyable);
}

template <class T>
constexpr unsigned content_of_refused() {
  unsigned content = Content::kRefused;
  if (!HasOwnEquality<T>) content |= Content::kIncomparable;
  if (RefersElsewhere<T>) content |= Content::kView;
  if (std::is_class_v<T> && !std::is_copy_constructible_v<T>) content |= Content::kUncopyable;
  return content;
}

template <class Key>
concept SimpleKey = Text<Key> || std::is_enum_v<Key> || (std::is_integral_v<Key> && Number<Key>);

/// Whether a map's keys are a part of the paths. The entries of any other go by their positions.
template <class T>
concept NamedByKeys = SimpleKey<typename T::key_type> && is_standard<T>("map", "unordered_map");

/// A key must be a value, because a copy of the container must find it.
template <class T>
constexpr bool is_valid_key(unsigned content) {
  // An opaque key has no order that is the same in every container.
  const unsigned forbidden = Content::kArray | Content::kSharedPointer | Content::kRefused |
                             (UnorderedContainer<T> ? Content::kOpaque : 0U);
  return (content & forbidden) == 0 && !std::is_same_v<typename T::key_type, const char*>;
}

template <class T, class... Enclosing>
constexpr unsigned content_of_keyed() {
  const unsigned keys = find_content<typename T::key_type, Enclosing...>();
  unsigned content = keys & ~Content::kFloat;
  if (!is_valid_key<T>(keys)) content |= Content::kRefused;
  if (!HasStatelessFunctions<T>) content |= Content::kOpaque;
  if constexpr (Map<T>) {
    if (NamedByKeys<T>) content &= ~Content::kValue;
    content |= find_content<std::remove_const_t<typename T::mapped_type>, Enclosing...>();
  }
  return content;
}

template <class T, class... Enclosing>
constexpr unsigned find_content() {
  using enum TreeKind;
  constexpr TreeKind kKind = kKindOf<T>;
  if constexpr (kKind == kArray) {
    return Content::kArray;
  } else if constexpr ((std::is_same_v<T, Enclosing> || ...) || kKind == kEmpty) {
    return 0;
  } else if constexpr (kKind == kScalar) {
    return Content::kValue | (std::is_floating_point_v<T> ? Content::kFloat : 0U);
  } else if constexpr (kKind == kText) {
    return Content::kValue | (TextView<T> ? Content::kView : 0U);
  } else if constexpr (kKind == kCodePointer) {
    return Content::kOpaque;
  } else if constexpr (kKind == kStatic) {
    using Value = std::remove_cvref_t<decltype(*std::declval<T>())>;
    return content_of_static<Value>(find_content<Value, Enclosing...>());
  } else if constexpr (kKind == kAdapted) {
    return find_content<PartsOf<T>, T, Enclosing...>() & ~Content::kUncopyable;
  } else if constexpr (kKind == kStruct) {
    return content_of_all<T, Enclosing...>(std::type_identity<MemberTypes<T>>());
  } else if constexpr (kKind == kTuple) {
    return content_of_all<Enclosing...>(std::type_identity<T>()) |
           (kHasReferences<T> ? Content::kRefused | Content::kView : 0U);
  } else if constexpr (kKind == kVariant) {
    return Content::kValue | content_of_all<Enclosing...>(std::type_identity<T>());
  } else if constexpr (kKind == kFixedArray || kKind == kSequence || kKind == kOptional) {
    return find_content<std::remove_const_t<typename T::value_type>, Enclosing...>();
  } else if constexpr (kKind == kKeyed) {
    return content_of_keyed<T, Enclosing...>();
  } else if constexpr (kKind == kSharedPointer) {
    using Object = std::remove_const_t<typename T::element_type>;
    return Content::kSharedPointer | Content::kValue |
           (find_content<Object, Enclosing...>() & ~Content::kUncopyable);
  } else {
    return content_of_refused<T>();
  }
}

template <class T>
inline constexpr unsigned kContentOf = find_content<std::remove_cvref_t<T>>();

/// Whether a `T` can hold any of these contents.
template <class T>
constexpr bool holds(unsigned contents) {
  return (kContentOf<T> & contents) != 0;
}

/// A `Static` that is never looked into.
template <class T>
concept OpaqueStatic =
    kKindOf<T> == TreeKind::kStatic && holds<decltype(*std::declval<T>())>(kNeedsEquality);

/// Whether `T` itself is why it is no tree, and not one of its parts.
template <class T>
constexpr bool is_refused() {
  if constexpr (kKindOf<T> == TreeKind::kKeyed) {
    return !is_valid_key<T>(kContentOf<typename T::key_type>);
  } else if constexpr (kKindOf<T> == TreeKind::kStatic) {
    return holds<T>(Content::kRefused);
  } else if constexpr (kKindOf<T> == TreeKind::kAdapted && !CustomTree<T>) {
    // New arrays or addresses would leave its elements out of order.
    return is_standard<T>("priority_queue") && holds<T>(Content::kArray | Content::kSharedPointer);
  } else {
    return kKindOf<T> == TreeKind::kRefused;
  }
}

/// Stops the compiler, once for each type.
template <class T>
[[noreturn]] void refuse_as_tree() {
  constexpr bool kIsStatic = kIsA<T, Static>;
  static_assert(kIsStatic,
                "This type is not a tree: make it a plain struct (at most 32 members, and no "
                "constructor, base class, private member, reference, pointer, bit-field, union or "
                "C array), specialise weft::Tree for it, or wrap it in weft::Static if it holds no "
                "array.");
  static_assert(!kIsStatic,
                "weft::Static needs a type that can be copied, holds no Array, view or reference, "
                "and has an operator== that is not inherited: make it so, or specialise weft::Tree "
                "for it.");
  __builtin_unreachable();
}

}  // namespace weft::detail
