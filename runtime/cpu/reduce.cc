#include "weft/runtime/cpu/reduce.h"

#include <algorithm>
#include <type_traits>

#include <xmmintrin.h>

#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives/combiners.h"

namespace weft::runtime {
namespace {

struct Buffers {
  std::span<const char* const> sources;
  std::span<char* const> targets;
};

/// Works in blocks that stay in the first-level cache, so each buffer is visited once.
template <class T, class Combine>
[[gnu::always_inline]] inline void reduce_blocks(Buffers buffers, std::int64_t begin,
                                                 std::int64_t end) {
  using Total = std::conditional_t<std::is_class_v<T>, float, T>;
  constexpr std::int64_t kBlockBytes = 2048;
  alignas(64) Total totals[kBlockBytes / sizeof(T)];
  for (std::int64_t offset = begin; offset < end; offset += kBlockBytes) {
    const std::size_t count = std::min(kBlockBytes, end - offset) / sizeof(T);
    const T* first = reinterpret_cast<const T*>(buffers.sources[0] + offset);
    for (std::size_t i = 0; i < count; ++i) totals[i] = static_cast<Total>(first[i]);
    for (const char* source : buffers.sources.subspan(1)) {
      const T* next = reinterpret_cast<const T*>(source + offset);
      for (std::size_t i = 0; i < count; ++i) {
        totals[i] = Combine{}(totals[i], static_cast<Total>(next[i]));
      }
    }
    for (char* target : buffers.targets) {
      T* results = reinterpret_cast<T*>(target + offset);
      for (std::size_t i = 0; i < count; ++i) results[i] = static_cast<T>(totals[i]);
    }
  }
}

template <class T, class Combine>
[[gnu::target("avx2")]] void reduce_with_avx2(Buffers buffers, std::int64_t begin,
                                              std::int64_t end) {
  reduce_blocks<T, Combine>(buffers, begin, end);
}

template <class T, class Combine>
void reduce(Buffers buffers, std::int64_t begin, std::int64_t end) {
  // Sums of floats are the gradients of training. The rest are not worth a second copy.
  if constexpr (!std::is_integral_v<T> && std::is_same_v<Combine, ir::Add>) {
    if (__builtin_cpu_supports("avx2")) {
      reduce_with_avx2<T, Combine>(buffers, begin, end);
      return;
    }
  }
  reduce_blocks<T, Combine>(buffers, begin, end);
}

/// Whether the targets would leave the cache anyway, and are not read here.
bool is_worth_streaming(Buffers buffers, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t kMinStreamedBytes = 16 << 20;
  const auto can_stream = [&](const char* target) {
    return reinterpret_cast<std::uintptr_t>(target + begin) % sizeof(__m128) == 0 &&
           std::ranges::find(buffers.sources, target) == buffers.sources.end();
  };
  const std::int64_t streams = std::ssize(buffers.sources) + std::ssize(buffers.targets);
  return (end - begin) * streams >= kMinStreamedBytes &&
         std::ranges::all_of(buffers.targets, can_stream);
}

/// Sums floats with stores that bypass the cache, and so need not fetch their lines first. It takes
/// only whole blocks, and tells where it has stopped.
std::int64_t stream_sums(Buffers buffers, std::int64_t begin, std::int64_t end) {
  constexpr std::int64_t kBlockBytes = 512, kLineBytes = 64, kPrefetchedBytes = 2048;
  constexpr std::size_t kCount = kBlockBytes / sizeof(float);
  for (; begin + kPrefetchedBytes + kBlockBytes <= end; begin += kBlockBytes) {
    alignas(64) float totals[kCount];
    std::ranges::fill(totals, -0.F);  // Adding to this changes no number.
    for (const char* source : buffers.sources) {
      for (std::int64_t line = 0; line < kBlockBytes; line += kLineBytes) {
        __builtin_prefetch(source + begin + kPrefetchedBytes + line);
      }
      const auto* terms = reinterpret_cast<const float*>(source + begin);
      for (std::size_t i = 0; i < kCount; ++i) totals[i] += terms[i];
    }
    for (char* target : buffers.targets) {
      auto* results = reinterpret_cast<float*>(target + begin);
      for (std::size_t i = 0; i < kCount; i += 4)
        _mm_stream_ps(results + i, _mm_load_ps(totals + i));
    }
  }
  _mm_sfence();
  return begin;
}

}  // namespace

void reduce_buffers(Reduction reduction, DType dtype, std::span<const char* const> sources,
                    std::span<char* const> targets, std::int64_t begin, std::int64_t end) {
  if (reduction == Reduction::kSum && dtype == f32 &&
      is_worth_streaming({sources, targets}, begin, end)) {
    begin = stream_sums({sources, targets}, begin, end);
  }
  ir::with_real_type(dtype, [&]<class T>(T) {
    const auto kernel = reduction == Reduction::kSum   ? reduce<T, ir::Add>
                        : reduction == Reduction::kMax ? reduce<T, ir::Maximum>
                                                       : reduce<T, ir::Minimum>;
    kernel({sources, targets}, begin, end);
  });
}

}  // namespace weft::runtime
