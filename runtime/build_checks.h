// Stops a build whose flags make the program and libweft.so disagree about their types. Most such
// programs would link, and then corrupt memory.
#pragma once

#if __cplusplus < 202002L
#error "Weft needs C++20: compile with -std=c++20 or later."
#else

#include <version>

#if !defined(__x86_64__) || !defined(__LP64__)
#error "Weft is built for 64-bit x86: compile without -m32 or -mx32."
#endif

#ifndef __GLIBCXX__
#error "Weft is built with libstdc++: compile without -stdlib=libc++."
#elif !_GLIBCXX_USE_CXX11_ABI
#error "Weft is built with the current std::string: compile without -D_GLIBCXX_USE_CXX11_ABI=0."
#endif

#ifdef _GLIBCXX_DEBUG
#error \
    "Weft is built with the ordinary containers: use -D_GLIBCXX_ASSERTIONS, not -D_GLIBCXX_DEBUG."
#endif

#ifdef _GLIBCXX_SANITIZE_VECTOR
#error \
    "Weft's vectors carry no marks for the sanitizer: compile without -D_GLIBCXX_SANITIZE_VECTOR."
#endif

#ifndef __cpp_rtti
#error "Weft needs RTTI: compile without -fno-rtti."
#endif

#ifndef __cpp_exceptions
#error "Weft reports errors as exceptions: compile without -fno-exceptions."
#endif

#ifdef __has_feature
#if __has_feature(memory_sanitizer)
#error "Weft is not instrumented for MemorySanitizer: compile without -fsanitize=memory."
#endif
#if __has_feature(cxx_abi_relative_vtable)
#error \
    "Weft is built with ordinary vtables: compile without -fexperimental-relative-c++-abi-vtables."
#endif
#endif

// No macro tells of these flags, so their effects do.
namespace weft::detail::build_checks {

struct Padded {
  char first;
  double second;
};
static_assert(alignof(Padded) == 8,
              "Weft is built with ordinary padding: compile without -fpack-struct, and include it "
              "outside any #pragma pack.");

enum Plain { kPlain };  // NOLINT(performance-enum-size): its size is what is asked.
static_assert(sizeof(Plain) == sizeof(int),
              "Weft is built with enums as wide as int: compile without -fshort-enums.");

}  // namespace weft::detail::build_checks

#endif
