#include "weft/lowering/cpu/product.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"

namespace weft::lowering {
namespace {

/// The sums of neighbouring lanes, of `a` and then of `b`.
Value add_pairs(Value a, Value b) {
  std::vector<std::int64_t> even, odd;
  for (std::int64_t lane = 0; lane < a.lanes; ++lane) {
    even.push_back(2 * lane);
    odd.push_back(2 * lane + 1);
  }
  return lowering::shuffle(a, b, even) + lowering::shuffle(a, b, odd);
}

/// Counted end to end, lane i of the results is the sum of the lanes of vector i.
std::vector<Value> add_lanes(std::vector<Value> vectors) {
  for (int left = vectors[0].lanes; left > 1; left /= 2) {
    std::vector<Value> halved;
    for (std::size_t i = 0; i < vectors.size(); i += 2)
      halved.push_back(add_pairs(vectors[i], vectors[std::min(i + 1, vectors.size() - 1)]));
    vectors = std::move(halved);
  }
  return vectors;
}

}  // namespace

ProductEmitter::ProductEmitter(Builder& builder, const Kernel& kernel, const ProductTiles& tiles,
                               std::vector<Pointer> buffers)
    : GraphEmitter(builder, kernel, std::move(buffers)),
      tiles_(tiles),
      dtype_(kernel.nodes[tiles.fold].dtype),
      totals_dtype_(tiles.totals_dtype(kernel)) {}

Value ProductEmitter::emit_fold(NodeId /*id*/) {
  detail::throw_internal_error("a product's kernel has another fold", Location::current());
}

// Loops.

// A task's number has a digit for the matrix, the block of rows, the panel and the tile.
void ProductEmitter::emit_tasks(Value begin, Value end) {
  reserve_stages();
  const std::int64_t tile_size = std::int64_t{tiles_.tile_rows} * tiles_.panel_columns();
  const std::int64_t waiting =
      tiles_.term_blocks() == 1 ? 0 : tiles_.block_panels * tiles_.block_tiles;
  totals_ = builder_.stack((1 + waiting) * tile_size * itemsize(totals_dtype_));
  for_each(waiting == 0 ? 0 : tile_size / tiles_.lanes, [&](Value vector) {
    builder_.store(totals_, vector * tiles_.lanes,
                   splat(builder_.constant({totals_dtype_, 0}), tiles_.lanes));
  });

  at_.tasks = {begin, end};
  const std::int64_t block_tasks = tiles_.panels() * tiles_.block_tiles;
  for_each_opaque({begin / block_tasks, (end + (block_tasks - 1)) / block_tasks}, [&](Value block) {
    at_.first_task = block * block_tasks;
    at_.first_tile = block % tiles_.row_blocks() * tiles_.block_tiles;
    within(unflatten(block / tiles_.row_blocks(), tiles_.batch_loops), [&] { emit_row_block(); });
  });
}

void ProductEmitter::emit_row_block() {
  for (const Root& root : kernel_.roots)
    hoist(root.children(), set_of(tiles_.row_loops) | set_of(tiles_.column_loop));
  const std::int64_t tiles = tiles_.block_tiles, panels = tiles_.block_panels;
  const Value first = maximum(at_.tasks.first - at_.first_task, 0) / tiles;
  const Value end =
      minimum((at_.tasks.end - at_.first_task + (tiles - 1)) / tiles, tiles_.panels());
  builder_.for_loop(first, end, builder_.index(panels), [&](Value panel) {
    at_.panels.first = opaque(panel);
    at_.panels.end = minimum(at_.panels.first + panels, end);
    for_each(tiles_.term_blocks(), [&](Value block) {
      at_.term_block = tiles_.term_blocks() == 1 ? block : opaque(block);
      emit_term_block();
    });
  });
}

void ProductEmitter::emit_term_block() {
  const std::int64_t in_last = tiles_.terms - (tiles_.term_blocks() - 1) * tiles_.block_terms;
  at_.first_term = at_.term_block * tiles_.block_terms;
  at_.term_count = select(is_last_term_block(), builder_.index(in_last), tiles_.block_terms);
  stage_left();
  for_each_opaque(at_.panels, [&](Value panel) {
    at_.panel = panel;
    stage_right();
    for_each_opaque(tiles_of(panel, panel), [&](Value tile) {
      at_.tile = tile;
      emit_tile();
    });
  });
}

void ProductEmitter::emit_tile() {
  if (!tiles_.prefetched_loads.empty())
    builder_.if_then(is_last_term_block(), [&] { prefetch_for_roots(); });
  tiles_.right_access == Right::kAlongTerms ? multiply_tile_along_terms() : multiply_tile();
  builder_.if_then(is_last_term_block(), [&] { write_tile(); });
}

/// The tiles that this thread has in any of these panels.
ProductEmitter::Span ProductEmitter::tiles_of(Value first_panel, Value last_panel) {
  const std::int64_t tiles = tiles_.block_tiles;
  if (tiles == 1) return {builder_.index(0), builder_.index(1)};
  return {maximum(at_.tasks.first - at_.first_task - last_panel * tiles, 0),
          minimum(at_.tasks.end - at_.first_task - first_panel * tiles,
                  minimum(tiles_.tiles_in_panel() - at_.first_tile, tiles))};
}

// Tracking the counters of the outer loops would take a third of LLVM's time, and gain nothing.
void ProductEmitter::for_each_opaque(Span span, const std::function<void(Value)>& body) {
  for_each(span, [&](Value counter) { body(opaque(counter)); });
}

void ProductEmitter::for_each(Span span, const std::function<void(Value)>& body) {
  builder_.for_loop(span.first, span.end, builder_.index(1), body);
}

void ProductEmitter::for_each(std::int64_t count, const std::function<void(Value)>& body) {
  if (count == 1) body(builder_.index(0));
  if (count > 1) for_each({builder_.index(0), builder_.index(count)}, body);
}

// Positions.

Value ProductEmitter::first_row_of(Value tile) {
  const Value row = (at_.first_tile + tile) * tiles_.tile_rows;
  return tiles_.rows % tiles_.tile_rows == 0 ? row : minimum(row, tiles_.rows - tiles_.tile_rows);
}

Value ProductEmitter::column_of(Value vector) {
  const Value column = at_.panel * tiles_.panel_columns() + vector * tiles_.lanes;
  if (tiles_.columns % tiles_.panel_columns() == 0) return column;
  return minimum(column, tiles_.columns - lanes_for(tiles_.columns));
}

int ProductEmitter::lanes_for(std::int64_t extent) const {
  return static_cast<int>(std::min<std::int64_t>(extent, tiles_.lanes));
}

Counter ProductEmitter::counter_at(LoopId loop, Value first, int lanes) const {
  return {loop, first, lanes, {0, kernel_.extents[loop] - 1}};
}

std::vector<Counter> ProductEmitter::counters_of_row(Value row) {
  return unflatten(row, tiles_.row_loops);
}

Value ProductEmitter::value_at(NodeId id, std::vector<Counter> counters) {
  Value result;
  within(std::move(counters), [&] { result = value(id); });
  return result;
}

// Sums.

void ProductEmitter::multiply_tile() {
  Values sums(static_cast<std::size_t>(tiles_.tile_rows) * tiles_.tile_vectors,
              splat(builder_.constant({dtype_, 0}), tiles_.lanes));
  if (!tiles_.right_stream) {
    sums = add_terms({builder_.index(0), at_.term_count}, sums);
  } else {
    sums = tiles_.right_access == Right::kStreamed ? add_streamed_terms(sums)
                                                   : add_terms_in_rounds(sums);
  }
  add_to_totals(builder_.index(0), sums);
}

ProductEmitter::Values ProductEmitter::add_terms(Span terms, const Values& sums) {
  return builder_.for_loop(
      terms.first, terms.end, builder_.index(1), sums,
      [&](Value term, const Values& so_far) { return add_term(term, so_far); });
}

// A burst of prefetches would stall, so each round of terms asks for its share of the next panel.
ProductEmitter::Values ProductEmitter::add_terms_in_rounds(const Values& sums) {
  const int round = tiles_.lanes;
  const std::int64_t rounds = tiles_.block_terms / round;
  const Corner next = corner_after(at_.panel);
  return builder_.for_loop(builder_.index(0), at_.term_count, builder_.index(round), sums,
                           [&](Value term, const Values& so_far) {
                             prefetch_share_of_panel(next, at_.tile * rounds + term / round,
                                                     tiles_.block_tiles * rounds);
                             return add_terms({term, minimum(term + round, at_.term_count)},
                                              so_far);
                           });
}

// Each term asks for a panel's width of the next block. That goes row after row, which memory
// serves faster than the order of the panels.
ProductEmitter::Values ProductEmitter::add_streamed_terms(const Values& sums) {
  const int width = tiles_.panel_columns();
  const Corner next = corner_after(at_.panels.end - 1);
  const Value panels = at_.panels.end - at_.panels.first,
              done = (at_.panel - at_.panels.first) * tiles_.block_terms;
  const Values start = detail::joined(Values{done / panels, done % panels}, sums);
  const Values end = builder_.for_loop(
      builder_.index(0), at_.term_count, builder_.index(1), start,
      [&](Value term, const Values& carried) {
        const Value row = carried[0], panel = carried[1], ends_row = panel + 1 == panels;
        prefetch_run(*tiles_.right_stream, next.column + panel * width, next.term + row, width);
        return detail::joined(Values{row + cast(ends_row, i64), select(ends_row, 0, panel + 1)},
                              add_term(term, detail::from(carried, 2)));
      });
  return detail::from(end, 2);
}

ProductEmitter::Values ProductEmitter::add_term(Value term, Values sums) {
  Values rights;
  for (int vector = 0; vector < tiles_.tile_vectors; ++vector)
    rights.push_back(right_at(vector, term));
  auto sum = sums.begin();
  for (int row = 0; row < tiles_.tile_rows; ++row) {
    const Value left = splat(left_at(row, term), tiles_.lanes);
    for (const Value& right : rights) {
      *sum = multiply_add(left, right, *sum);
      ++sum;
    }
  }
  return sums;
}

void ProductEmitter::multiply_tile_along_terms() {
  const int lanes = tiles_.lanes, at_once = tiles_.columns_at_once;
  const auto rest = static_cast<int>(tiles_.terms % lanes);
  for_each(lanes / at_once, [&](Value group) {
    const Value column = column_of(builder_.index(0)) + group * at_once;
    Values sums(static_cast<std::size_t>(tiles_.tile_rows) * at_once,
                splat(builder_.constant({dtype_, 0}), lanes));
    sums = builder_.for_loop(builder_.index(0), at_.term_count - (lanes - 1), builder_.index(lanes),
                             sums, [&](Value term, const Values& so_far) {
                               return add_vector_of_terms(term, column, so_far, 0);
                             });
    if (rest > 0) {
      sums = builder_.if_else(
          is_last_term_block(),
          [&] { return add_vector_of_terms(at_.term_count - lanes, column, sums, lanes - rest); },
          [&] { return sums; });
    }
    const Values totals = add_lanes(sums);
    Values by_row;
    for (int first = 0; first < std::ssize(sums); first += at_once)
      by_row.push_back(lanes_of(totals[first / lanes], first % lanes, at_once));
    add_to_totals(group * at_once, by_row);
  });
}

/// The first `repeated_lanes` have been added already.
ProductEmitter::Values ProductEmitter::add_vector_of_terms(Value term, Value column, Values sums,
                                                           int repeated_lanes) {
  const int lanes = tiles_.lanes;
  if (tiles_.right_stream && repeated_lanes == 0) prefetch_columns(column, term);
  Values rights;
  for (int i = 0; i < tiles_.columns_at_once; ++i) {
    rights.push_back(
        value_at(tiles_.right, {counter_at(tiles_.column_loop, column + i),
                                counter_at(tiles_.term_loop, at_.first_term + term, lanes)}));
  }
  auto sum = sums.begin();
  for (int row = 0; row < tiles_.tile_rows; ++row) {
    const Value left = left_at(row, term, lanes);
    for (const Value& right : rights) {
      const Value more = multiply_add(left, right, *sum);
      *sum = repeated_lanes == 0
                 ? more
                 : select(builder_.ramp(i32, lanes, 1) >= repeated_lanes, more, *sum);
      ++sum;
    }
  }
  return sums;
}

/// Where the tile's totals begin.
Value ProductEmitter::tile_totals() {
  if (tiles_.term_blocks() == 1) return builder_.index(0);
  const Value tile = (at_.panel - at_.panels.first) * tiles_.block_tiles + at_.tile;
  return (tile + 1) * (tiles_.tile_rows * tiles_.panel_columns());
}

/// The sums go a vector apart, from `first` on in the tile.
void ProductEmitter::add_to_totals(Value first, const Values& sums) {
  const Value tile = tile_totals(), target = tile + first,
              source = select(at_.term_block == 0, 0, tile) + first;
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    Value sum = cast(sums[i], totals_dtype_);
    if (tiles_.term_blocks() > 1)
      sum = sum + builder_.load(totals_, source + i * tiles_.lanes, totals_dtype_, sum.lanes);
    builder_.store(totals_, target + i * tiles_.lanes, sum);
  }
}

void ProductEmitter::write_tile() {
  const int lanes = tiles_.lanes, width = tiles_.panel_columns();
  const auto rest = static_cast<int>(tiles_.columns % lanes);
  const Value top = first_row_of(at_.tile), left = at_.panel * width;
  const Value repeated = (at_.first_tile + at_.tile) * tiles_.tile_rows - top;
  const Value whole = opaque(minimum(tiles_.columns - rest - left, width));
  for_each({opaque(repeated), builder_.index(tiles_.tile_rows)}, [&](Value row) {
    within(counters_of_row(top + row), [&] {
      for (const Root& root : kernel_.roots) hoist(root.children(), set_of(tiles_.column_loop));
      const Value totals = tile_totals() + row * width;
      if (tiles_.columns >= lanes) {
        builder_.for_loop(builder_.index(0), whole, builder_.index(lanes), [&](Value column) {
          write_roots(counter_at(tiles_.column_loop, left + column, lanes), totals + column);
        });
      }
      if (rest == 0) return;
      builder_.if_then(at_.panel == tiles_.panels() - 1, [&] {
        write_roots(counter_at(tiles_.column_loop, builder_.index(tiles_.columns - rest), rest),
                    totals + whole + (lanes_for(tiles_.columns) - rest));
      });
    });
  });
}

// All values come before any store, because a root may overwrite an input.
void ProductEmitter::write_roots(Counter columns, Value total_offset) {
  within({columns}, [&] {
    define(tiles_.fold,
           cast(builder_.load(totals_, total_offset, totals_dtype_, columns.lanes), dtype_));
    const Values values =
        detail::each(kernel_.roots, [&](const Root& root) { return value(root.value); });
    for (std::size_t i = 0; i < values.size(); ++i)
      write(kernel_.roots[i].slot, kernel_.roots[i].offset, values[i]);
  });
}

}  // namespace weft::lowering
