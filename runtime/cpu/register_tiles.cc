#include "weft/runtime/cpu/register_tiles.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include <immintrin.h>

#include "weft/ir/dims.h"
#include "weft/runtime/cpu/vectors.h"

namespace weft::runtime {
namespace {

template <int kBytes>
constexpr int kBestVectors = kBytes == 64 ? 4 : 2;
template <int kBytes>
constexpr int kMaxVectors = kBytes == 64 ? 4 : 3;

/// The sums take up to three quarters of the registers, and each row needs a pointer.
constexpr int kMaxRows = 8;
template <int kBytes>
constexpr int max_rows(std::int64_t vectors) {
  return vectors == 1 ? kMaxRows : vectors <= kBestVectors<kBytes> ? 6 : 4;
}

// The first bytes of a vector. Those that are not loaded become zeros.

[[gnu::target("avx512f")]] void load_start(Vector<float, 64>& x, const void* from, int bytes) {
  x = _mm512_maskz_loadu_ps((1U << (bytes / 4)) - 1, from);
}

[[gnu::target("avx512f")]] void store_start(const Vector<float, 64>& x, void* to, int bytes) {
  _mm512_mask_storeu_ps(to, (1U << (bytes / 4)) - 1, x);
}

[[gnu::target("avx2")]] __m256i mask_of(int bytes) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes),
                            _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}

[[gnu::target("avx2")]] void load_start(Vector<float, 32>& x, const void* from, int bytes) {
  x = _mm256_maskload_ps(static_cast<const float*>(from), mask_of(bytes));
}

[[gnu::target("avx2")]] void store_start(const Vector<float, 32>& x, void* to, int bytes) {
  // Zen takes many cycles for a masked store.
  if (bytes == sizeof(x)) return _mm256_storeu_ps(static_cast<float*>(to), x);
  _mm256_maskstore_ps(static_cast<float*>(to), mask_of(bytes), x);
}

void load_start(Vector<float, 16>& x, const void* from, int bytes) {
  x = Vector<float, 16>{};
  std::memcpy(&x, from, bytes);
}

void store_start(const Vector<float, 16>& x, void* to, int bytes) { std::memcpy(to, &x, bytes); }

template <class T, int kBytes>
struct Code {
  static constexpr std::int64_t kLanes = kBytes / sizeof(T);
  static constexpr std::int64_t kLineElements = kCacheLineBytes / sizeof(T);
  using Numbers = Vector<T, kBytes>;
  using Words = Vector<float, kBytes>;

  WEFT_INLINED static void load(Numbers& x, const T* from, std::int64_t count = kLanes) {
    Words words;
    load_start(words, from, static_cast<int>(count * sizeof(T)));
    std::memcpy(&x, &words, kBytes);
  }

  WEFT_INLINED static void store(const Numbers& x, T* to, std::int64_t count = kLanes) {
    Words words;
    std::memcpy(&words, &x, kBytes);
    store_start(words, to, static_cast<int>(count * sizeof(T)));
  }

  static void pack(Strided<const T> source, std::int64_t count, Panel<T> panel) {
    with_vectors<kBytes>([=]() WEFT_INLINED {
      for (std::int64_t row = 0; row < count; ++row) {
#pragma unroll
        for (std::int64_t first = 0; first < kMaxVectors<kBytes> * kLanes; first += kLanes) {
          if (first >= panel.columns) break;
          Numbers x;
          load(x, source.first + row * source.stride + first,
               std::min(kLanes, panel.columns - first));
          store(x, panel.elements + row * panel.width + first);
        }
      }
    });
  }

  WEFT_INLINED static void transpose_4x4(Strided<const T> from, Strided<T> to) {
    using Four = Vector<T, 4 * sizeof(T)>;
    Four x[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) std::memcpy(&x[i], from.first + i * from.stride, sizeof(Four));
#pragma unroll
    for (int riffle = 0; riffle < 2; ++riffle) {
      const Four riffled[] = {__builtin_shufflevector(x[0], x[2], 0, 4, 1, 5),
                              __builtin_shufflevector(x[0], x[2], 2, 6, 3, 7),
                              __builtin_shufflevector(x[1], x[3], 0, 4, 1, 5),
                              __builtin_shufflevector(x[1], x[3], 2, 6, 3, 7)};
      std::memcpy(x, riffled, sizeof(x));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) std::memcpy(to.first + i * to.stride, &x[i], sizeof(Four));
  }

  static void pack_transposed(Strided<const T> source, std::int64_t count, Panel<T> panel) {
    if (panel.columns % kLanes != 0) std::fill_n(panel.elements, count * panel.width, T{});
    with_vectors<kBytes>([=]() WEFT_INLINED {
      // Each cache line of the source is used up at once.
      constexpr std::int64_t kRows = kLineElements;
      const std::int64_t rows = count / 4 * 4, columns = panel.columns / 4 * 4;
      for (std::int64_t top = 0; top < rows; top += kRows) {
        for (std::int64_t column = 0; column < columns; column += 4) {
          const T* const from = source.first + column * source.stride;
          for (int i = 0; i < 4; ++i)
            __builtin_prefetch(from + i * source.stride + top + 2 * kRows, 0, 2);
          for (std::int64_t row = top; row < std::min(top + kRows, rows); row += 4) {
            transpose_4x4({from + row, source.stride},
                          {panel.elements + row * panel.width + column, panel.width});
          }
        }
      }
      for (std::int64_t column = 0; column < panel.columns; ++column) {
        for (std::int64_t row = column < columns ? rows : 0; row < count; ++row) {
          panel.elements[row * panel.width + column] = source.first[column * source.stride + row];
        }
      }
    });
  }

  template <Lanes kKind, int kVectors>
  WEFT_INLINED static void write_row(Numbers (&sums)[kVectors], const Tiles<T>& tiles, T* result) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kKind == Lanes::kTerms) {
        const T total = sum_of_lanes<kBytes>(sums[v]);
        result[v] = tiles.accumulates ? result[v] + total : total;
        continue;
      }
      const std::int64_t count = v == kVectors - 1 ? tiles.panel.columns - v * kLanes : kLanes;
      if (tiles.accumulates) {
        Numbers earlier;
        load(earlier, result + v * kLanes, count);
        sums[v] += earlier;
      }
      store(sums[v], result + v * kLanes, count);
    }
  }

  template <int kSize>
  WEFT_INLINED static T sum_of_lanes(const Vector<T, kSize>& x) {
    if constexpr (kSize == 2 * sizeof(T)) {
      return x[0] + x[1];
    } else {
      Vector<T, kSize / 2> halves[2];
      std::memcpy(halves, &x, kSize);
      return sum_of_lanes<kSize / 2>(halves[0] + halves[1]);
    }
  }

  template <Lanes kKind, int kRows, int kVectors>
  WEFT_INLINED static void add_term(Numbers (&sums)[kRows][kVectors], const T* (&left)[kRows],
                                    Panel<T> panel, Point term) {
    const auto* right = reinterpret_cast<const Numbers*>(panel.elements + term.index);
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (kKind == Lanes::kColumns) {
          sums[r][v] += left[r][term.left] * right[v];
        } else {
          const bool is_own = kKind == Lanes::kOwnColumns;
          Numbers x;
          load(x, left[r] + term.left + (is_own ? v * kLanes : 0),
               is_own && v == kVectors - 1 ? panel.columns - v * kLanes : kLanes);
          sums[r][v] += x * right[v];
        }
      }
    }
  }

  template <Lanes kKind, int kRows, int kVectors>
  WEFT_INLINED static void multiply_tile(const Tiles<T>& tiles, const Point* rows,
                                         const Point* later_rows) {
    constexpr int kOperationsPerFetch = 32;
    // A loop's own instructions count in a narrow tile. Low ones are rare.
    constexpr int kUnrolled = kKind == Lanes::kColumns && kVectors <= 2 && kRows >= 5 ? 4 : 1;
    Numbers sums[kRows][kVectors] = {};
    const T *left[kRows], *later[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      left[r] = tiles.left + rows[r].left;
      later[r] = tiles.left + later_rows[r].left;
#pragma unroll
      for (int v = 0; v < kVectors; ++v)
        __builtin_prefetch(tiles.result + later_rows[r].index + v * kLanes);
    }
    // The processor finds no pattern in these loads. So each run of terms fetches a line of the
    // left factor for the later rows, and a little of the next panel.
    const std::size_t run = tiles.reads_whole_lines ? kLineElements : 4 * kLineElements;
    for (std::span<const Point> terms = tiles.terms; !terms.empty();) {
      const std::size_t count = std::min(terms.size(), run);
      if constexpr (kKind == Lanes::kColumns) {
#pragma unroll
        for (int r = 0; r < kRows; ++r) __builtin_prefetch(later[r] + terms[0].left);
        tiles.ahead->fetch(count * kRows * kVectors / kOperationsPerFetch);
      }
#pragma unroll kUnrolled
      for (const Point term : terms.first(count)) add_term<kKind>(sums, left, tiles.panel, term);
      terms = terms.subspan(count);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) write_row<kKind>(sums[r], tiles, tiles.result + rows[r].index);
  }

  /// For a multiple of `kRows` rows.
  template <Lanes kKind, int kRows, int kVectors>
  static void multiply_tiles(const Tiles<T>& given) {
    with_vectors<kBytes>([&]() WEFT_INLINED {
      const Tiles<T> tiles = given;  // No store can change a copy.
      const std::int64_t last = std::ssize(tiles.rows) - kRows;
      for (std::int64_t first = 0; first <= last; first += kRows) {
        multiply_tile<kKind, kRows, kVectors>(tiles, &tiles.rows[first],
                                              &tiles.rows[std::min(first + kRows, last)]);
      }
    });
  }

  static void multiply_in_tiles_of(std::int64_t height, std::int64_t vectors,
                                   const Tiles<T>& tiles) {
    constexpr int kKinds = 3, kShapes = kMaxRows * kMaxVectors<kBytes>;
    static constexpr auto kTable = []<int... I>(std::integer_sequence<int, I...>) {
      return std::array{[] {
        constexpr int kVectors = I % kShapes / kMaxRows + 1;
        constexpr int kRows = std::min(I % kMaxRows + 1, max_rows<kBytes>(kVectors));
        return &multiply_tiles<static_cast<Lanes>(I / kShapes), kRows, kVectors>;
      }()...};
    }(std::make_integer_sequence<int, kKinds * kShapes>());
    kTable[static_cast<int>(tiles.lanes) * kShapes + (vectors - 1) * kMaxRows + height - 1](tiles);
  }

  /// A low tile is slow, so their heights differ by one at most.
  static void multiply(const Tiles<T>& tiles) {
    const std::int64_t columns = tiles.panel.columns, rows = std::ssize(tiles.rows);
    const std::int64_t vectors =
        tiles.lanes == Lanes::kTerms ? columns : ir::ceil_div(columns, kLanes);
    const std::int64_t count = ir::ceil_div(rows, max_rows<kBytes>(vectors));
    const std::int64_t height = rows / count, in_higher = rows % count * (height + 1);
    Tiles<T> higher = tiles, lower = tiles;
    higher.rows = tiles.rows.first(in_higher);
    lower.rows = tiles.rows.subspan(in_higher);
    if (in_higher > 0) multiply_in_tiles_of(height + 1, vectors, higher);
    multiply_in_tiles_of(height, vectors, lower);
  }
};

}  // namespace

template <class T>
TileCode<T> TileCode<T>::for_vectors_of(int bytes) {
  return with_constant_size(bytes, []<int kBytes> {
    using Own = Code<T, kBytes>;
    return TileCode{Own::kLanes, kBestVectors<kBytes>, kMaxVectors<kBytes>,
                    Own::pack,   Own::pack_transposed, Own::multiply};
  });
}

template struct TileCode<float>;
template struct TileCode<double>;

}  // namespace weft::runtime
