// Reflection on plain structs: their members and the members' names, with no macro for the user.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace weft::detail {

inline constexpr std::size_t kMaxMembers = 32;

template <std::size_t>
struct AnyMember {
  // Never called. It has a body because the types that it converts to may be local.
  template <class T>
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

template <class Derived>
struct AnyBaseOf {
  template <class T>
    requires(std::is_base_of_v<T, Derived> && !std::is_same_v<T, Derived>)
  operator T() const {
    __builtin_unreachable();
  }
};

/// Whether a structured binding has one name for each of the aggregate's initialisers. A base class
/// takes an initialiser and no name, and a C array takes several unless they are in parentheses.
template <class T>
constexpr bool has_only_plain_members() {
  return []<std::size_t... I>(std::index_sequence<0, I...>) {
#ifdef __cpp_aggregate_paren_init
    if (sizeof...(I) < kMaxMembers && !requires { T(AnyMember<0>{}, AnyMember<I>{}...); })
      return false;
#endif
    return !requires { T{AnyBaseOf<T>{}, AnyMember<I>{}...}; };
  }(std::make_index_sequence<std::max<std::size_t>(member_count<T>(), 1)>());
}

/// A tuple of references to the members of an aggregate.
template <class T>
constexpr auto tie_members(T& object) {
  constexpr std::size_t kCount = member_count<std::remove_const_t<T>>();
  static_assert(kCount <= kMaxMembers, "A struct in a tree has at most 32 members: nest some.");
  // clang-format off
#define WEFT_TIE(count, ...) \
  else if constexpr (kCount == (count)) { auto& [__VA_ARGS__] = object; return std::tie(__VA_ARGS__); }
  if constexpr (kCount == 0) { return std::tuple<>(); }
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
constexpr std::string_view name_at_address() {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  std::string_view text = __PRETTY_FUNCTION__;
  text = text.substr(0, text.find_last_of(kLetters, text.rfind('}')) + 1);
  return text.substr(text.find_last_not_of(kLetters) + 1);
}

/// The name of member `I` of the aggregate `T`.
template <class T, std::size_t I>
constexpr std::string_view member_name() {
  constexpr auto* kMember = &std::get<I>(tie_members(unconstructed<T>.object));
  return name_at_address<MemberAddress<std::remove_cvref_t<decltype(*kMember)>>{kMember}>();
}

}  // namespace weft::detail
