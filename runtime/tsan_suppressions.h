// ThreadSanitizer cannot see how the threads of an uninstrumented library wait for each other, and
// reports races that are none. In a program that is built with it, this header turns those off.
#pragma once

#ifdef __SANITIZE_THREAD__
#define WEFT_UNDER_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define WEFT_UNDER_TSAN
#endif
#endif

#if defined(WEFT_UNDER_TSAN) && !defined(WEFT_NO_TSAN_SUPPRESSIONS)

// The installed tree has the same lines as share/weft/tsan.supp. Naming all of OpenMP's runtime
// would hide the races in the program's own parallel regions.
extern "C" [[gnu::used, gnu::visibility("hidden")]] inline const char kWeftTsanSuppressions[] = R"(
race:libweft.so
race:libdnnl.so
race:__kmp_allocate
race:__kmp_suspend
)";

#ifdef __clang__
// Clang links a weak definition in first, so this one must be strong, and yet may be in many files.
// C++ has no words for that.
asm(R"(
.ifndef __tsan_default_suppressions
.pushsection .text.weft_tsan, "axG", @progbits, weft_tsan, comdat
.globl __tsan_default_suppressions
__tsan_default_suppressions:
  leaq kWeftTsanSuppressions(%rip), %rax
  retq
.popsection
.endif
)");
#else
// The sanitizer calls this before it is ready for instrumented code.
extern "C" [[gnu::weak, gnu::no_sanitize("thread"), gnu::visibility("default")]] const char*
__tsan_default_suppressions() {
  return kWeftTsanSuppressions;
}
#endif

#endif

#undef WEFT_UNDER_TSAN
