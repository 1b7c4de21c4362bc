// The library is built for any x86-64 processor. This compiles a piece of it again for wider
// vectors, so that the choice can wait until it runs. Internal.
#pragma once

namespace weft::runtime {

template <class T, int kBytes>
using Vector [[gnu::vector_size(kBytes)]] = T;

/// 64 with AVX-512, 32 with AVX2, and else 16.
inline int widest_vector_bytes() {
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) return 64;
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? 32 : 16;
}

/// Marks a lambda or a function that takes on the instructions of its caller.
#define WEFT_INLINED __attribute__((always_inline))

template <class F>
[[gnu::target("avx512bw,avx512vl")]] void with_avx512(const F& f) {
  f();
}

template <class F>
[[gnu::target("avx2,fma")]] void with_avx2(const F& f) {
  f();
}

/// Runs `f`, which is `WEFT_INLINED`, with the instructions for vectors of that size.
template <int kBytes, class F>
void with_vectors(const F& f) {
  if constexpr (kBytes == 64) {
    with_avx512(f);
  } else if constexpr (kBytes == 32) {
    with_avx2(f);
  } else {
    f();
  }
}

/// Gives `f.operator()<bytes>()`.
template <class F>
auto with_constant_size(int vector_bytes, const F& f) {
  if (vector_bytes == 64) return f.template operator()<64>();
  return vector_bytes == 32 ? f.template operator()<32>() : f.template operator()<16>();
}

/// For loops that the C++ compiler vectorises by itself.
template <class F>
void with_widest_vectors(const F& f) {
  with_constant_size(widest_vector_bytes(), [&]<int kBytes> { with_vectors<kBytes>(f); });
}

}  // namespace weft::runtime
