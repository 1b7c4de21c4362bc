// Reflection on plain structs: their members and the members' names, with no macro for the user.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace weft::detail {

inline constexpr std::size_t kMaxMembers = 32;

/// The type as the compiler writes it, such as "std::deque<int>".
template <class T>
constexpr auto type_spelling() {
  constexpr std::string_view kText = __PRETTY_FUNCTION__, kBefore = "T = ";
  return kText.substr(0, kText.size() - 1).substr(kText.find(kBefore) + kBefore.size());
}

template <class T>
concept AnonymousUnion = std::is_union_v<T> && (type_spelling<T>().ends_with("<unnamed union>") ||
                                                type_spelling<T>().ends_with(')'));

// The conversions below are never called. They have bodies because their types may be local.

template <std::size_t>
struct AnyMember {
  template <class T>
  operator T() const {
    __builtin_unreachable();
  }
  /// A structured binding cannot name one, so it must not be counted.
  template <AnonymousUnion T>
  operator T() const = delete;
};

struct AnyReference {
  template <class T>
  operator T&() const {
    __builtin_unreachable();
  }
};

template <class Derived>
struct AnyBaseOf {
  template <class T>
    requires(std::is_base_of_v<T, Derived> && !std::is_same_v<T, Derived>)
  operator T() const {
    __builtin_unreachable();
  }
};

template <class T, std::size_t... I>
constexpr bool initialises_from(std::index_sequence<I...> /*indices*/) {
  return requires { T{AnyMember<I>{}...}; };
}

/// The most initialisers that the aggregate `T` takes, or `kMaxMembers + 1` if it takes more.
template <class T, std::size_t N = kMaxMembers + 1>
constexpr std::size_t member_count() {
  if constexpr (N == 0 || initialises_from<T>(std::make_index_sequence<N>())) {
    return N;
  } else {
    return member_count<T, N - 1>();
  }
}

/// Whether a structured binding has one name for each of the aggregate's initialisers.
template <class T, std::size_t... I>
constexpr bool has_a_member_for_each(std::index_sequence<0, I...> /*initialisers*/) {
#ifdef __cpp_aggregate_paren_init
  // A C array takes several initialisers, unless they are in parentheses.
  if (!requires { T(AnyMember<0>{}, AnyMember<I>{}...); }) return false;
#endif
  const bool has_base = requires { T{AnyBaseOf<T>{}, AnyMember<I>{}...}; };
  const bool has_uncounted = requires { T{AnyMember<0>{}, AnyMember<I>{}..., {}}; } ||
                             requires { T{AnyMember<0>{}, AnyMember<I>{}..., AnyReference{}}; };
  return !has_base && !has_uncounted;
}

/// `use(members...)` for an aggregate. It gives nothing if `use` cannot take them.
template <class T, class Use>
constexpr auto with_members(T& object, [[maybe_unused]] const Use& use) {
  constexpr std::size_t kCount = member_count<std::remove_cv_t<T>>();
  static_assert(kCount <= kMaxMembers, "The struct has more than 32 members: nest some.");
  // clang-format off
#define WEFT_TIE(count, ...)                                                 \
  else if constexpr (kCount == (count)) {                                    \
    auto& [__VA_ARGS__] = object;                                            \
    if constexpr (requires { use(__VA_ARGS__); }) return use(__VA_ARGS__);   \
  }
  if constexpr (kCount == 0) { return use(); }
  WEFT_TIE(1, m1)
  WEFT_TIE(2, m1, m2)
  WEFT_TIE(3, m1, m2, m3)
  WEFT_TIE(4, m1, m2, m3, m4)
  WEFT_TIE(5, m1, m2, m3, m4, m5)
  WEFT_TIE(6, m1, m2, m3, m4, m5, m6)
  WEFT_TIE(7, m1, m2, m3, m4, m5, m6, m7)
  WEFT_TIE(8, m1, m2, m3, m4, m5, m6, m7, m8)
  WEFT_TIE(9, m1, m2, m3, m4, m5, m6, m7, m8, m9)
  WEFT_TIE(10, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10)
  WEFT_TIE(11, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11)
  WEFT_TIE(12, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12)
  WEFT_TIE(13, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13)
  WEFT_TIE(14, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14)
  WEFT_TIE(15, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15)
  WEFT_TIE(16, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16)
  WEFT_TIE(17, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17)
  WEFT_TIE(18, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18)
  WEFT_TIE(19, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19)
  WEFT_TIE(20, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20)
  WEFT_TIE(21, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21)
  WEFT_TIE(22, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22)
  WEFT_TIE(23, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23)
  WEFT_TIE(24, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24)
  WEFT_TIE(25, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24, m25)
  WEFT_TIE(26, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24, m25, m26)
  WEFT_TIE(27, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24, m25, m26, m27)
  WEFT_TIE(28, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24, m25, m26, m27, m28)
  WEFT_TIE(29, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24, m25, m26, m27, m28, m29)
  WEFT_TIE(30, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24, m25, m26, m27, m28, m29, m30)
  WEFT_TIE(31, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24, m25, m26, m27, m28, m29, m30, m31)
  WEFT_TIE(32, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22, m23, m24, m25, m26, m27, m28, m29, m30, m31, m32)
#undef WEFT_TIE
  // clang-format on
}

struct Tie {
  template <class... Members>
  constexpr std::tuple<Members&...> operator()(Members&... members) const {
    return {members...};
  }
};

/// A tuple of references to the members of an aggregate.
template <class T>
constexpr auto tie_members(T& object) {
  return with_members(object, Tie());
}

template <class... Ts>
struct TypeList {};

/// Takes the members of a volatile object. A reference among them is not volatile, and a bit-field
/// cannot be referred to as volatile, so it takes neither.
struct ListVolatileTypes {
  template <class... Members>
    requires(std::is_volatile_v<Members> && ...)
  TypeList<std::remove_cv_t<Members>...> operator()(Members&... /*members*/) const {
    return {};
  }
};

/// The types of an aggregate's members, or `void` if one is a reference or a bit-field.
template <class T>
using MemberTypes = decltype(with_members(std::declval<volatile T&>(), ListVolatileTypes()));

/// An aggregate that `with_members` can take apart, and that braces can put together again. With a
/// `std::tuple_size`, a structured binding would give something other than its members.
template <class T>
concept PlainStruct =
    std::is_aggregate_v<T> && std::is_class_v<T> && !requires { std::tuple_size<T>::value; } &&
    (member_count<T>() > 0) && (member_count<T>() <= kMaxMembers) &&
    has_a_member_for_each<T>(std::make_index_sequence<member_count<T>()>()) &&
    !std::is_void_v<MemberTypes<T>>;

/// Storage for a `T` that is never constructed. Only the addresses of its members are taken.
template <class T>
union Unconstructed {
  constexpr Unconstructed() : unused() {}
  constexpr ~Unconstructed() {}
  char unused;
  T object;
};

template <class T>
inline constinit Unconstructed<T> unconstructed;

template <class T>
struct MemberAddress {
  const T* address;
};

/// The compiler spells the template argument as "...object.name}" or "...&Struct::name}".
template <auto kAddress>
constexpr std::string_view address_spelling() {
  const std::string_view text = __PRETTY_FUNCTION__;
  return text.substr(0, text.find_last_not_of(")}", text.rfind('}')) + 1);
}

/// A member's name, at the end of the expression that the compiler writes for its address.
struct MemberName {
  constexpr operator std::string_view() const {
    return expression.substr(expression.find_last_of(".:>") + 1);
  }
  std::string_view expression;
};

/// The name of member `I` of the aggregate `T`.
template <class T, std::size_t I>
constexpr MemberName member_name() {
  constexpr auto* kMember = std::addressof(std::get<I>(tie_members(unconstructed<T>.object)));
  return {address_spelling<MemberAddress<std::remove_pointer_t<decltype(kMember)>>{kMember}>()};
}

}  // namespace weft::detail
