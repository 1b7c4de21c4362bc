// How a product's kernel stages its factors, reads them, and asks for them ahead of time.
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "weft/base/lists.h"
#include "weft/lowering/cpu/product.h"
#include "weft/lowering/cpu/shuffles.h"

namespace weft::lowering {
namespace {

constexpr int kLineBytes = 64;

}  // namespace

// Stages.

/// Room for the longest block. It also keeps staged rows from lying a power of two apart.
std::int64_t ProductEmitter::staged_terms() const { return tiles_.block_terms + tiles_.lanes; }

void ProductEmitter::reserve_stages() {
  const std::int64_t line = staged_terms() * itemsize(dtype_);
  if (tiles_.left_access != Left::kInPlace)
    left_ = builder_.stack(tiles_.block_tiles * tiles_.tile_rows * line);
  if (tiles_.right_access == Right::kCopied || tiles_.right_access == Right::kTransposed)
    right_ = builder_.stack(tiles_.panel_columns() * line);
}

void ProductEmitter::for_each_vector_of_terms(const std::function<void(Value, int)>& body) {
  const int lanes = lanes_for(tiles_.terms);
  builder_.for_loop(builder_.index(0), at_.term_count, builder_.index(lanes), [&](Value term) {
    body(tiles_.terms % lanes == 0 ? term : minimum(term, at_.term_count - lanes), lanes);
  });
}

void ProductEmitter::stage_left() {
  constexpr int kRunsAhead = 8;
  if (tiles_.left_access == Left::kInPlace) return;
  const Span tiles = tiles_of(at_.panels.first, at_.panels.end - 1);
  const int rows = tiles_.tile_rows;
  const std::optional<Stream>& stream = tiles_.left_stream;
  if (tiles_.left_access == Left::kByTiles) {
    return for_each({builder_.index(0), at_.term_count}, [&](Value own_term) {
      const Value term = at_.first_term + own_term;
      for_each(tiles, [&](Value tile) {
        const Value top = first_row_of(tile);
        if (stream) prefetch(*stream, top, term + kRunsAhead);
        const Value column = value_at(tiles_.left, {counter_at(tiles_.row_loops[0], top, rows),
                                                    counter_at(tiles_.term_loop, term)});
        builder_.store(left_, (tile * staged_terms() + own_term) * rows, splat(column, rows));
      });
    });
  }
  for_each({tiles.first * rows, tiles.end * rows}, [&](Value own_row) {
    const Value row = first_row_of(own_row / rows) + own_row % rows;
    within(counters_of_row(row), [&] {
      hoist({&tiles_.left, 1}, set_of(tiles_.term_loop));
      for_each_vector_of_terms([&](Value own_term, int lanes) {
        const Value term = at_.first_term + own_term;
        if (stream) prefetch(*stream, row + kRunsAhead, term);
        const Value terms = value_at(tiles_.left, {counter_at(tiles_.term_loop, term, lanes)});
        builder_.store(left_, own_row * staged_terms() + own_term, splat(terms, lanes));
      });
    });
  });
}

void ProductEmitter::stage_right() {
  if (tiles_.right_access == Right::kTransposed)
    return for_each(tiles_.tile_vectors, [&](Value vector) { transpose_right(vector); });
  if (tiles_.right_access != Right::kCopied) return;
  for_each({builder_.index(0), at_.term_count}, [&](Value term) {
    for (int vector = 0; vector < tiles_.tile_vectors; ++vector) {
      const Value columns =
          value_at(tiles_.right, {counter_at(tiles_.column_loop, column_of(builder_.index(vector)),
                                             lanes_for(tiles_.columns)),
                                  counter_at(tiles_.term_loop, at_.first_term + term)});
      builder_.store(right_, term * tiles_.panel_columns() + vector * tiles_.lanes,
                     widened(columns, tiles_.lanes));
    }
  });
}

void ProductEmitter::transpose_right(Value vector) {
  const Value column = column_of(vector);
  for_each_vector_of_terms([&](Value term, int lanes) {
    Values square;
    for (int i = 0; i < lanes_for(tiles_.columns); ++i) {
      square.push_back(
          value_at(tiles_.right, {counter_at(tiles_.column_loop, column + i),
                                  counter_at(tiles_.term_loop, at_.first_term + term, lanes)}));
    }
    square = transposed(std::move(square), tiles_.lanes);
    const Value first = term * tiles_.panel_columns() + vector * tiles_.lanes;
    for (int i = 0; i < lanes; ++i)
      builder_.store(right_, first + i * tiles_.panel_columns(), square[i]);
  });
}

// Reading.

Value ProductEmitter::left_at(int row, Value term, int lanes) {
  const int rows = tiles_.tile_rows;
  if (tiles_.left_access == Left::kByRows)
    return builder_.load(left_, at_.tile * (rows * staged_terms()) + term + row * staged_terms(),
                         dtype_, lanes);
  if (tiles_.left_access == Left::kByTiles)
    return builder_.load(left_, (at_.tile * staged_terms() + term) * rows + row, dtype_);
  std::vector<Counter> counters = counters_of_row(first_row_of(at_.tile) + row);
  counters.push_back(counter_at(tiles_.term_loop, at_.first_term + term, lanes));
  return value_at(tiles_.left, std::move(counters));
}

Value ProductEmitter::right_at(int vector, Value term) {
  const int lanes = tiles_.lanes;
  if (tiles_.right_access == Right::kCopied || tiles_.right_access == Right::kTransposed)
    return builder_.load(right_, term * tiles_.panel_columns() + vector * lanes, dtype_, lanes);
  return value_at(tiles_.right,
                  {counter_at(tiles_.column_loop, column_of(builder_.index(vector)), lanes),
                   counter_at(tiles_.term_loop, at_.first_term + term)});
}

// Prefetches.

// The position may lie outside the array, so it is reached by strides from the first element.
void ProductEmitter::prefetch(const Stream& stream, Value side, Value term) {
  std::vector<Counter> origin;
  for (const LoopId loop :
       detail::joined(tiles_.row_loops, std::vector{tiles_.column_loop, tiles_.term_loop}))
    origin.push_back({loop, builder_.index(0), 1, {0, 0}});
  within(std::move(origin), [&] {
    builder_.prefetch(
        buffers_[stream.slot],
        index_value(stream.offset) + side * stream.side_stride + term * stream.term_stride,
        stream.dtype);
  });
}

/// Asks for `length` neighbouring elements.
void ProductEmitter::prefetch_run(const Stream& stream, Value side, Value term,
                                  std::int64_t length) {
  for (std::int64_t i = 0; i < length; i += kLineBytes / itemsize(stream.dtype))
    stream.term_stride == 1 ? prefetch(stream, side, term + i) : prefetch(stream, side + i, term);
}

// After the last terms of the last columns come more terms, since the next matrix may lie there.
ProductEmitter::Corner ProductEmitter::corner_after(Value panel) {
  const Value goes_down =
      (panel + 1 == at_.panels.end) & (~is_last_term_block() | (panel + 1 == tiles_.panels()));
  const Value term_across = select(panel + 1 == at_.panels.end, 0, at_.first_term);
  return {select(goes_down, at_.panels.first, panel + 1) * tiles_.panel_columns(),
          select(goes_down, at_.first_term + tiles_.block_terms, term_across)};
}

// In memory a panel is a run of cache lines for each term, or else one for each column.
void ProductEmitter::prefetch_share_of_panel(Corner corner, Value share, std::int64_t shares) {
  const Stream& stream = *tiles_.right_stream;
  const bool is_by_columns = stream.term_stride == 1;
  const std::int64_t runs = is_by_columns ? tiles_.panel_columns() : tiles_.block_terms,
                     length = is_by_columns ? tiles_.block_terms : tiles_.panel_columns();
  const std::int64_t in_line = kLineBytes / itemsize(stream.dtype);
  const bool is_aligned = (is_by_columns ? stream.side_stride : stream.term_stride) % in_line == 0;
  const std::int64_t in_run = ir::ceil_div(length, in_line) + (is_aligned ? 0 : 1),
                     in_share = ir::ceil_div(runs * in_run, shares);
  for_each({share * in_share, minimum((share + 1) * in_share, runs * in_run)}, [&](Value line) {
    const Value run = cast(cast(line, u32) / in_run, i64),
                element = (line - run * in_run) * in_line;
    prefetch(stream, corner.column + (is_by_columns ? run : element),
             corner.term + (is_by_columns ? element : run));
  });
}

/// Asks for as much of some later columns as one vector of terms reads of these.
void ProductEmitter::prefetch_columns(Value column, Value term) {
  const Stream& stream = *tiles_.right_stream;
  const int at_once = tiles_.columns_at_once;
  const std::int64_t group_bytes = at_once * tiles_.block_terms * itemsize(stream.dtype);
  const Value later = column + ir::ceil_div(ProductTiles::kPrefetchDistance, group_bytes) * at_once;
  if (stream.side_stride == tiles_.terms && tiles_.term_blocks() == 1)
    return prefetch_run(stream, later, term * at_once, std::int64_t{at_once} * tiles_.lanes);
  for (int i = 0; i < at_once; ++i) prefetch(stream, later + i, at_.first_term + term);
}

// Tiles go down the rows, which the processor's own prefetching does not follow.
void ProductEmitter::prefetch_for_roots() {
  const Value top = first_row_of(at_.tile);
  for_each({top, opaque(top + tiles_.tile_rows)}, [&](Value row) {
    std::vector<Counter> counters = counters_of_row(row);
    counters.push_back(counter_at(tiles_.column_loop, column_of(builder_.index(0))));
    within(std::move(counters), [&] {
      for (const NodeId id : tiles_.prefetched_loads) {
        const Node& load = kernel_.nodes[id];
        const Value first = index_value(load.index);
        for (int i = 0; i < tiles_.panel_columns(); i += kLineBytes / itemsize(load.dtype))
          builder_.prefetch(buffers_[load.as<Load>()->slot], first + i, load.dtype);
      }
    });
  });
}

}  // namespace weft::lowering
