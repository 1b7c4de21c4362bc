// How a CPU runs a kernel around a matrix product, c[i, j] = the sum of left[i, k] right[k, j].
//
// A *tile* is a few rows of a few vectors of c, which stay in registers while k advances, so that
// each load serves several multiplications. The tiles that have the same columns are a *panel*. A
// *block* is a range of rows, panels and terms whose factors fit the caches:
//
//   for each matrix of the batch, block of rows and block of panels
//     for each block of terms
//       stage the left factor
//       for each panel
//         stage the right factor
//         for each tile
//           sum the block's terms, and add that to the tile's totals
//           after the last terms, compute the kernel's roots
//
// Each tile is a task, and shapes alone decide the blocks of terms. So the work shares out evenly
// between any number of threads, and that number does not change the result.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/ir/dims.h"
#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// An array that a factor is read from at even strides.
struct Stream {
  int slot;
  DType dtype;
  Affine offset;
  /// Along the factor's rows or columns, and along the terms.
  std::int64_t side_stride, term_stride;
};

struct ProductTiles {
  enum class Left : std::uint8_t {
    kInPlace,
    /// Copied in vectors of terms.
    kByRows,
    /// Copied in vectors of a tile's rows. It needs a single loop of rows, and no `kAlongTerms`.
    kByTiles,
  };
  /// Those that are not staged need at least a vector of columns.
  enum class Right : std::uint8_t {
    kInPlace,
    /// In place too, by few rows. The blocks are short and wide, to follow the order of memory.
    kStreamed,
    kCopied,
    kTransposed,
    /// In place, where a column's terms are neighbours. The lanes then share each sum, so it needs
    /// a vector of terms. A panel is one vector.
    kAlongTerms,
  };

  /// The bytes that cover the latency of memory.
  static constexpr std::int64_t kPrefetchDistance = 8192;

  NodeId fold, left, right;
  /// The rows are the trips of all of their loops, of which there may be none.
  std::vector<LoopId> batch_loops, row_loops;
  LoopId column_loop, term_loop;
  std::int64_t batch, rows, columns, terms;

  Left left_access = Left::kInPlace;
  Right right_access = Right::kCopied;
  int lanes = 1;
  /// A tile has no more rows than the product.
  int tile_rows = 1, tile_vectors = 1;
  /// The columns that `kAlongTerms` sums side by side, a power of two up to `lanes`.
  int columns_at_once = 1;
  /// `block_terms` is a multiple of `lanes`, unless the left factor is in place and the right one
  /// is streamed. The last block also takes what is left of a vector.
  std::int64_t block_tiles = 1, block_panels = 1, block_terms = 1;

  /// What is prefetched.
  std::optional<Stream> left_stream = {}, right_stream = {};
  /// The loads beside each result, as of a residual, which are prefetched while its tile is summed.
  std::vector<NodeId> prefetched_loads = {};

  int panel_columns() const { return tile_vectors * lanes; }
  std::int64_t panels() const { return ir::ceil_div(columns, panel_columns()); }
  std::int64_t tiles_in_panel() const { return ir::ceil_div(rows, tile_rows); }
  std::int64_t row_blocks() const { return ir::ceil_div(tiles_in_panel(), block_tiles); }
  std::int64_t term_blocks() const {
    return std::max<std::int64_t>(ir::ceil_div(terms - terms % lanes, block_terms), 1);
  }
  std::int64_t tasks() const { return batch * row_blocks() * panels() * block_tiles; }
  /// f64 where the sums of so many blocks would drift in f32.
  DType totals_dtype(const Kernel& kernel) const;
  /// About how many instructions the kernel executes.
  double work(const Kernel& kernel) const;
};

/// The heuristic. It gives nothing unless fusion has built the kernel around a product.
std::optional<ProductTiles> tile_product(const Kernel& kernel, const Target& target);

std::vector<std::string> describe(const Kernel& kernel, const ProductTiles& tiles);

}  // namespace weft::lowering
