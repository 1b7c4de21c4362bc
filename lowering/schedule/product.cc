#include "weft/lowering/schedule/product.h"

#include <bit>
#include <cstdlib>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using Left = ProductTiles::Left;
using Right = ProductTiles::Right;

/// Each row of a tile may need a register for its address.
constexpr int kMaxTileRows = 12;
constexpr std::int64_t kMaxBlockRows = 256, kMaxBlockTerms = 256;
/// A staged panel stays in a core's first cache. The left factor's block and the totals stay in its
/// second one, and fit a stack of 1 MiB.
constexpr std::int64_t kMaxPanelBytes = 32 << 10, kMaxLeftBytes = 160 << 10,
                       kMaxTotalsBytes = 256 << 10;
/// A streamed block has no more rows than the processor's own prefetching can follow.
constexpr std::int64_t kStreamedTerms = 16;
/// One row of results can afford shorter blocks, which memory serves up to a third faster.
constexpr std::int64_t kColdTerms = 8;

/// The size of the fewest equal parts, each a multiple of `step` and at most about `most`.
std::int64_t even_part(std::int64_t whole, std::int64_t most, std::int64_t step = 1) {
  const std::int64_t steps = std::max<std::int64_t>(whole / step, 1);
  return ir::ceil_div(steps, ir::ceil_div(steps, std::max<std::int64_t>(most / step, 1))) * step;
}

/// Flags the nodes that a value is computed from.
std::vector<bool> nodes_under(const Kernel& kernel, NodeId value) {
  std::vector<bool> is_under(value + 1);
  is_under[value] = true;
  for (NodeId id = value; id >= 0; --id) {
    if (!is_under[id]) continue;
    for (const NodeId operand : kernel.nodes[id].operands) is_under[operand] = true;
  }
  return is_under;
}

class ProductTiler {
 public:
  ProductTiler(const Kernel& kernel, const Target& target, NodeId fold)
      : kernel_(kernel),
        registers_(target.vector_registers),
        item_(itemsize(kernel.nodes[fold].dtype)) {
    tiles_.fold = fold;
    tiles_.lanes = target.vector_bytes / std::max(item_, 4);
  }

  std::optional<ProductTiles> run() && {
    if (!assign_roles()) return std::nullopt;
    left_ = stream_of(tiles_.left, tiles_.row_loops.empty() ? kNoLoop : tiles_.row_loops.back());
    right_ = stream_of(tiles_.right, tiles_.column_loop);
    tiles_.right_access = choose_right_access();
    tiles_.right_access == Right::kAlongTerms ? shape_tile_along_terms() : shape_tile();
    tiles_.left_access = choose_left_access();
    choose_blocks();
    choose_prefetches();
    return std::move(tiles_);
  }

 private:
  bool varies(NodeId id, LoopId loop) const { return has_loop(kernel_.nodes[id].depends, loop); }

  bool assign_roles() {
    const Node& fold = kernel_.nodes[tiles_.fold];
    const Node& term = kernel_.nodes[fold.operands[0]];
    const LoopId last = kernel_.nest.back();
    tiles_.term_loop = fold.folded_loops()[0];
    tiles_.left = term.operands[0];
    tiles_.right = term.operands[1];
    if (varies(tiles_.left, last)) std::swap(tiles_.left, tiles_.right);
    if (varies(tiles_.left, last) || !varies(tiles_.right, last)) return false;
    take_columns(last);
    // A few columns would leave most lanes idle. Many terms repay storing across the result's rows.
    if (2 * tiles_.columns <= tiles_.lanes && tiles_.terms >= 4 * tiles_.lanes &&
        !tiles_.row_loops.empty()) {
      const LoopId row = tiles_.row_loops.back();
      if (kernel_.extents[row] < tiles_.lanes || !varies(tiles_.left, row)) return true;
      std::swap(tiles_.left, tiles_.right);
      take_columns(row);
    }
    return true;
  }

  void take_columns(LoopId columns) {
    tiles_.column_loop = columns;
    tiles_.batch_loops = tiles_.row_loops = {};
    for (const LoopId loop : kernel_.nest) {
      if (loop == columns) continue;
      (varies(tiles_.right, loop) ? tiles_.batch_loops : tiles_.row_loops).push_back(loop);
    }
    tiles_.batch = kernel_.trips(set_of(tiles_.batch_loops));
    tiles_.rows = kernel_.trips(set_of(tiles_.row_loops));
    tiles_.columns = kernel_.extents[columns];
    tiles_.terms = kernel_.extents[tiles_.term_loop];
  }

  std::int64_t bytes_of(const Stream& stream) const {
    return kernel_.trips(kernel_.loops_in(stream.offset)) * itemsize(stream.dtype);
  }

  /// The largest array that a factor is made from.
  std::optional<Stream> stream_of(NodeId factor, LoopId side) const {
    const std::vector<bool> is_under = nodes_under(kernel_, factor);
    std::optional<Stream> largest;
    for (NodeId id = 0; id <= factor; ++id) {
      const Node& node = kernel_.nodes[id];
      if (!is_under[id] || !node.is<Load>() || !varies(id, tiles_.term_loop)) continue;
      const std::optional<std::int64_t> across = side == kNoLoop
                                                     ? 0
                                                     : kernel_.stride_along(node.index, side),
                                        along = kernel_.stride_along(node.index, tiles_.term_loop);
      if (!across || !along) continue;
      const Stream own{node.as<Load>()->slot, node.dtype, node.index, *across, *along};
      if (!largest || bytes_of(own) > bytes_of(*largest)) largest = own;
    }
    return largest;
  }

  Right choose_right_access() const {
    if (!right_) return Right::kCopied;
    const bool is_thin = tiles_.rows <= kMaxThinRows, fills_vector = tiles_.columns >= tiles_.lanes;
    if (right_->term_stride == 1 && right_->side_stride != 1) {
      // Adding up a row's lanes costs about as much as transposing half a vector of terms.
      const bool repays_lanes =
          2 * tiles_.terms >= std::max<std::int64_t>(tiles_.rows, 2) * tiles_.lanes;
      return is_thin && fills_vector && repays_lanes ? Right::kAlongTerms : Right::kTransposed;
    }
    if (right_->side_stride != 1 || !fills_vector) return Right::kCopied;
    if (is_thin) return bytes_of(*right_) >= kMinStreamedBytes ? Right::kStreamed : Right::kInPlace;
    const std::int64_t spanned =
        std::abs(right_->term_stride) * item_ * std::min(tiles_.terms, kMaxBlockTerms / 2);
    return kernel_.nodes[tiles_.right].is<Load>() && spanned <= kMaxPanelBytes ? Right::kInPlace
                                                                               : Right::kCopied;
  }

  /// The totals take up to three quarters of the registers, and the factors the rest.
  void shape_tile() {
    // A stream goes fastest in steps of a cache line or two.
    const int most_vectors =
        tiles_.right_access == Right::kStreamed ? std::min(128 / item_ / tiles_.lanes, 4) : 4;
    const std::int64_t vectors = ir::ceil_div(tiles_.columns, tiles_.lanes);
    double least = std::numeric_limits<double>::infinity();
    for (int across = 1; across <= std::min<std::int64_t>(vectors, most_vectors); ++across) {
      const int most =
          std::min({registers_ * 3 / 4 / across, (registers_ - 2) / across - 1, kMaxTileRows});
      const auto down = static_cast<int>(even_part(tiles_.rows, most));
      // A cycle has two multiplications and two loads, and each total waits four for its last sum.
      const double cycles =
          std::max({down * across, down + across, 8}) / 2.0 + 0.1 * (down + across);
      const double cost = cycles * static_cast<double>(ir::ceil_div(tiles_.rows, down) *
                                                       ir::ceil_div(vectors, across));
      if (cost >= least) continue;
      least = cost;
      tiles_.tile_rows = down;
      tiles_.tile_vectors = across;
    }
  }

  void shape_tile_along_terms() {
    constexpr int kMaxColumnsAtOnce = 8;
    const int totals = registers_ * 3 / 4;
    tiles_.tile_rows = static_cast<int>(even_part(tiles_.rows, totals / 2));
    tiles_.columns_at_once =
        std::min({static_cast<int>(std::bit_floor<unsigned>(totals / tiles_.tile_rows)),
                  tiles_.lanes, kMaxColumnsAtOnce});
  }

  Left choose_left_access() const {
    // Terms that lie this far apart use few sets of the cache, and many pages.
    constexpr std::int64_t kFarBytes = 1024;
    if (!left_) return Left::kByRows;
    const bool is_plain = kernel_.nodes[tiles_.left].is<Load>();
    if (tiles_.right_access == Right::kAlongTerms)
      return is_plain && left_->term_stride == 1 ? Left::kInPlace : Left::kByRows;
    if (left_->side_stride != 1 || tiles_.row_loops.size() != 1)
      return is_plain ? Left::kInPlace : Left::kByRows;
    const bool is_scattered =
        std::abs(left_->term_stride) * item_ >= kFarBytes && tiles_.panels() > 1;
    return is_plain && !is_scattered ? Left::kInPlace : Left::kByTiles;
  }

  /// Whether each vector of the right factor takes one instruction, which also loads it.
  bool is_bare_stream() const {
    return tiles_.right_access == Right::kStreamed && tiles_.rows == 1 &&
           kernel_.nodes[tiles_.right].is<Load>();
  }
  bool is_right_cold() const { return right_ && kernel_.cold_slots.contains(right_->slot); }

  /// A stage holds whole vectors of terms, and too many blocks would need totals in f64.
  bool has_short_blocks() const {
    return is_bare_stream() && is_right_cold() && tiles_.left_access == Left::kInPlace &&
           tiles_.terms <= kColdTerms * (kMaxProductAdditions - kColdTerms);
  }

  std::int64_t most_block_terms() const {
    if (tiles_.right_access == Right::kAlongTerms)
      return std::min(kMaxBlockTerms * tiles_.lanes, kMaxLeftBytes / item_ / tiles_.rows);
    if (tiles_.right_access != Right::kStreamed)
      return std::min(kMaxBlockTerms, kMaxPanelBytes / item_ / tiles_.panel_columns());
    // It prefetches one block ahead.
    return std::clamp(ProductTiles::kPrefetchDistance / (tiles_.columns * item_),
                      has_short_blocks() ? kColdTerms : kStreamedTerms, kMaxBlockTerms);
  }

  void choose_blocks() {
    tiles_.block_terms =
        even_part(tiles_.terms, most_block_terms(), has_short_blocks() ? kColdTerms : tiles_.lanes);
    std::int64_t rows = kMaxBlockRows;
    if (tiles_.left_access != Left::kInPlace && tiles_.rows > kMaxThinRows)
      rows = std::min(rows, kMaxLeftBytes / item_ / (tiles_.block_terms + tiles_.lanes));
    tiles_.block_tiles = even_part(tiles_.tiles_in_panel(), ir::ceil_div(rows, tiles_.tile_rows));
    const std::int64_t totals_in_panel = tiles_.block_tiles * tiles_.tile_rows *
                                         tiles_.panel_columns() *
                                         itemsize(tiles_.totals_dtype(kernel_));
    // With one block of terms, no totals wait for more.
    tiles_.block_panels = tiles_.term_blocks() == 1
                              ? tiles_.panels()
                              : even_part(tiles_.panels(), kMaxTotalsBytes / totals_in_panel);
  }

  void choose_prefetches() {
    const auto is_worthwhile = [&](const std::optional<Stream>& stream) {
      return stream && bytes_of(*stream) >= kMinStreamedBytes &&
             (stream->term_stride == 1 || stream->side_stride == 1);
    };
    // In a bare stream, the processor by itself runs far enough ahead for any cache.
    if (is_worthwhile(right_) && (!is_bare_stream() || is_right_cold()))
      tiles_.right_stream = right_;
    if (is_worthwhile(left_) && tiles_.left_access != Left::kInPlace &&
        tiles_.row_loops.size() == 1)
      tiles_.left_stream = left_;
    for (NodeId id = 0; id < std::ssize(kernel_.nodes); ++id) {
      const Node& node = kernel_.nodes[id];
      if (node.is<Load>() && node.depends == set_of(kernel_.nest) &&
          kernel_.stride_along(node.index, tiles_.column_loop) == 1 &&
          kernel_.trips(node.depends) * itemsize(node.dtype) >= kMinStreamedBytes)
        tiles_.prefetched_loads.push_back(id);
    }
  }

  const Kernel& kernel_;
  const int registers_, item_;
  ProductTiles tiles_{};
  std::optional<Stream> left_, right_;
};

}  // namespace

// Each addition may be off by 3e-8 of its sum on average, within a block and between blocks.
DType ProductTiles::totals_dtype(const Kernel& kernel) const {
  const DType dtype = kernel.nodes[fold].dtype;
  const std::int64_t in_block =
      right_access == Right::kAlongTerms ? block_terms / lanes : block_terms;
  return dtype == f32 && in_block + term_blocks() > kMaxProductAdditions ? f64 : dtype;
}

double ProductTiles::work(const Kernel& kernel) const {
  return static_cast<double>(batch * (rows + 1) * ir::ceil_div(columns, lanes)) *
         static_cast<double>(terms + total_cost(kernel));
}

std::optional<ProductTiles> tile_product(const Kernel& kernel, const Target& target) {
  const auto product = std::ranges::find_if(kernel.nodes, [&](const Node& node) {
    return node.is<Fold>() && node.as<Fold>()->is_product;
  });
  if (product == kernel.nodes.end()) return std::nullopt;
  return ProductTiler(kernel, target, static_cast<NodeId>(product - kernel.nodes.begin())).run();
}

std::vector<std::string> describe(const Kernel& kernel, const ProductTiles& tiles) {
  constexpr const char* kLefts[] = {"in place", "copied by rows", "copied by tiles"};
  constexpr const char* kRights[] = {"in place", "streamed", "copied", "transposed",
                                     "along the terms"};
  const auto prefetched = [](bool is_so) { return is_so ? ", prefetched" : ""; };
  return {
      fmt::format("multiply {} of {} rows, {} columns and {} terms", tiles.batch, tiles.rows,
                  tiles.columns, tiles.terms),
      fmt::format("  blocks of {} rows, {} columns and {} terms, totals in {}",
                  tiles.block_tiles * tiles.tile_rows, tiles.block_panels * tiles.panel_columns(),
                  tiles.block_terms, tiles.totals_dtype(kernel)),
      fmt::format("  left factor {}{}", kLefts[static_cast<int>(tiles.left_access)],
                  prefetched(tiles.left_stream.has_value())),
      fmt::format("  right factor {}{}", kRights[static_cast<int>(tiles.right_access)],
                  prefetched(tiles.right_stream.has_value())),
      fmt::format("  tiles of {} rows and {} columns", tiles.tile_rows, tiles.panel_columns())};
}

}  // namespace weft::lowering
