// Tells the ThreadSanitizer of a user's program how Weft's threads wait for each other. It cannot
// see their atomics, and would look into a race for every element of an array. Internal.
#pragma once

// When Weft itself is instrumented, the hints would hide its own races.
#if !__has_feature(thread_sanitizer)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the sanitizer's names.
extern "C" [[gnu::weak]] void __tsan_acquire(const void* key);
extern "C" [[gnu::weak]] void __tsan_release(const void* key);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#endif

namespace weft::runtime {

/// What this thread has done so far happens before what follows a later `take_over(key)`.
inline void hand_over([[maybe_unused]] const void* key) {
#if !__has_feature(thread_sanitizer)
  if (__tsan_release != nullptr) __tsan_release(key);
#endif
}

inline void take_over([[maybe_unused]] const void* key) {
#if !__has_feature(thread_sanitizer)
  if (__tsan_acquire != nullptr) __tsan_acquire(key);
#endif
}

}  // namespace weft::runtime
