// The inner loops of an indirect product (indirect_product.h), for each size of vector. Internal.
//
// A *panel* is a copy of a few vectors' worth of the right factor's columns. A *tile* is a few
// rows of the result under one panel, whose sums stay in registers.
#pragma once

#include <cstdint>
#include <span>

namespace weft::runtime {

/// A row or a term of the product.
struct Point {
  /// Its share of the offset in the left factor.
  std::int64_t left;
  /// Its place in the result if it is a row, and in the right factor if it is a term.
  std::int64_t index;
};

template <class T>
struct Panel {
  T* elements;
  /// The elements in each of its rows, which are whole vectors, and how many of them count.
  std::int64_t width, columns;
};

/// Rows in memory.
template <class T>
struct Strided {
  T* first;
  std::int64_t stride;
};

inline constexpr int kCacheLineBytes = 64;

/// Fetches rows of memory into the second cache, a little at a time.
struct Prefetcher {
  const char* row = nullptr;
  std::int64_t rows = 0, row_bytes = 0, stride = 0, done = 0;

  void fetch(std::size_t lines) {
    for (; lines > 0 && rows > 0; --lines) {
      __builtin_prefetch(row + done, 0, 2);
      done += kCacheLineBytes;
      if (done >= row_bytes) *this = {row + stride, rows - 1, row_bytes, stride};
    }
  }
};

/// What the lanes of a vector are.
enum class Lanes : std::uint8_t {
  /// Columns, which all take the same element of the left factor.
  kColumns,
  /// Columns, which take neighbouring elements of the left factor, as in a depthwise convolution.
  kOwnColumns,
  /// Neighbouring terms, for a product with too few columns. A `Point` then stands for a vector of
  /// terms, and the panel has one vector for each column.
  kTerms,
};

/// For each row and column c, result[row.index + c] is the sum over the terms of
/// left[row.left + term.left] panel[term.index + c].
template <class T>
struct Tiles {
  Lanes lanes;
  std::span<const Point> rows, terms;
  const T* left;
  Panel<T> panel;
  T* result;
  /// Whether the sum is added to the result.
  bool accumulates;
  /// Whether consecutive terms mostly share a cache line of the left factor.
  bool reads_whole_lines;
  /// The source of the next panel, which arrives while the tiles compute.
  Prefetcher* ahead;
};

template <class T>
struct TileCode {
  static TileCode for_vectors_of(int bytes);

  std::int64_t lanes;
  /// How many vectors a panel's row should have, and may have.
  std::int64_t best_vectors, max_vectors;
  /// Fills `count` rows of the panel, from as many rows of the source, or from its columns.
  void (*pack)(Strided<const T> source, std::int64_t count, Panel<T> panel);
  void (*pack_transposed)(Strided<const T> source, std::int64_t count, Panel<T> panel);
  void (*multiply)(const Tiles<T>& tiles);
};

}  // namespace weft::runtime
