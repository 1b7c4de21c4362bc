// Fills the stages of a GPU's kernel. lowering/schedule/stage.h says what they are for.
#include <algorithm>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/lowering/gpu/emitter.h"
#include "weft/lowering/schedule/rules.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

// In registers.

bool GpuEmitter::keeps_values(const Loops& loops) const {
  return std::ranges::any_of(schedule_.stages, [&](const Stage& stage) {
    return stage.memory == Stage::Memory::kRegisters && stage.along == loops.back();
  });
}

/// A shared loop with a region for each trip, so that a later pass finds the values of an earlier
/// one.
std::vector<GpuEmitter::Trip>& GpuEmitter::kept_trips(const Loops& loops) {
  std::vector<Trip>& trips = kept_trips_[loops];
  const int lanes = lanes_for(loops);
  const std::int64_t vectors = vectors_in(loops, lanes), size = schedule_.team.size;
  for (std::int64_t first = std::ssize(trips) * size; first < vectors; first += size) {
    const Value vector = team_.member() + first;
    trips.push_back({{counters_at(minimum(vector, vectors - 1), loops, lanes)}, vector < vectors});
  }
  return trips;
}

// Rows in shared memory. Those of a block's teams lie side by side, and are copied as one span.

void GpuEmitter::with_staged_rows(const Body& body) {
  bool reads = false, writes = false;
  for (const Stage& stage : schedule_.stages) {
    const Rows* rows = stage.rows();
    if (!rows) continue;
    // The span starts as far into a vector as it does in global memory.
    const int size = itemsize(rows->dtype);
    const Pointer room = builder_.shared(teams_per_block() * rows->length * size + kVectorBytes);
    const Value skew = (start_of_span(*rows) & (kVectorBytes / size - 1)) * size;
    staged_rows_.push_back({&stage, builder_.advance(room, skew)});
    (rows->is_written ? writes : reads) = true;
    if (rows->is_read) copy_rows(staged_rows_.back(), /*to_shared=*/true);
  }
  if (reads) builder_.barrier();
  body();
  if (writes) builder_.barrier();
  for (const Staged& staged : staged_rows_) {
    if (staged.stage->rows()->is_written) copy_rows(staged, /*to_shared=*/false);
  }
}

Value GpuEmitter::start_of_span(const Rows& rows) {
  return block_ * (teams_per_block() * rows.length) + rows.start.constant;
}

// The threads line up with the start of a sector, so that no two warps share one. They copy the
// span's whole vectors, and then a few of them copy an element each of its two ends.
void GpuEmitter::copy_rows(const Staged& staged, bool to_shared) {
  const Rows& rows = *staged.stage->rows();
  const int lanes = kVectorBytes / itemsize(rows.dtype);
  const Value begin = start_of_span(rows);
  const Value end =
      minimum(begin + teams_per_block() * rows.length,
              kernel_.trips(set_of(layout_.outer)) * rows.length + rows.start.constant);
  const Pointer global = buffers_[rows.slot];
  const auto copy_if = [&](Value condition, Value at, int count) {
    builder_.if_then(condition, [&] {
      to_shared
          ? builder_.store(staged.entries, at - begin, builder_.load(global, at, rows.dtype, count))
          : builder_.store(global, at,
                           builder_.load(staged.entries, at - begin, rows.dtype, count));
    });
  };
  const Value end_of_head = (begin + (lanes - 1)) & -lanes,
              tail = maximum(end & -lanes, end_of_head);
  builder_.for_loop((begin & -sector_elements(rows.dtype)) + thread_ * lanes, tail,
                    index_constant(layout_.grid.threads * lanes),
                    [&](Value at) { copy_if(at >= begin, at, lanes); });
  const Value in_head = begin + thread_;
  const Value at = select(in_head < end_of_head, in_head, in_head + (tail - end_of_head));
  copy_if(at < end, at, 1);
}

void GpuEmitter::use_staged_rows(Value row) {
  for (const Staged& all : staged_rows_) {
    const Rows& rows = *all.stage->rows();
    const Value bytes = (row - block_ * teams_per_block()) * (rows.length * itemsize(rows.dtype));
    use({all.stage, builder_.advance(all.entries, cast(bytes, i64))});
  }
}

// Tiles in shared memory.

// To transpose, the block goes over its tile twice. First neighbouring threads follow the source's
// rows and fill the stages. Then they follow the result's rows, and take the source from the
// stages.
void GpuEmitter::emit_tile() {
  const Root& root = kernel_.roots.front();
  const Node& source = kernel_.nodes[*schedule_.stages.front().node()];
  Value block = block_;
  const Side written =
      tile_side(layout_.inner[1], root.offset, kernel_.nodes[root.value].dtype, block);
  const Side read = tile_side(layout_.inner[0], source.index, source.dtype, block);
  // An odd distance between the tile's rows puts a column into different banks of shared memory.
  const std::int64_t pitch = read.length | 1;
  const auto size_of = [&](const Stage& stage) {
    return itemsize(kernel_.nodes[*stage.node()].dtype);
  };
  std::vector<Staged> tiles;
  for (const Stage& stage : schedule_.stages)
    tiles.push_back(
        {&stage, builder_.shared(written.length * pitch * size_of(stage)), 1, read.corner});
  const auto current_row_of = [&](Staged tile) {
    const Value row = counter(written.loop).first - written.corner;
    tile.entries = builder_.advance(tile.entries, cast(row * (pitch * size_of(*tile.stage)), i64));
    return tile;
  };
  within(unflatten(block, layout_.outer), [&] {
    sweep_tile(read, written, [&] {
      const Value entry = counter(read.loop).first - read.corner;
      for (const Staged& tile : tiles)
        builder_.store(current_row_of(tile).entries, entry, value(*tile.stage->node()));
    });
    builder_.barrier();
    sweep_tile(written, read, [&] {
      for (const Staged& tile : tiles) use(current_row_of(tile));
      write_roots();
    });
  });
}

/// Takes the side's digit off the end of the block's number.
GpuEmitter::Side GpuEmitter::tile_side(LoopId loop, const Affine& offset, DType dtype,
                                       Value& block) {
  const std::int64_t length = schedule_.find(Level::Kind::kSplit, loop)->size;
  const std::int64_t tiles = schedule_.find(Level::Kind::kThread, loop)->size;
  const Value corner = std::exchange(block, block / tiles) % tiles * length;
  return {loop, length, corner, offset,
          straddles_sectors(kernel_, {offset, dtype}, loop) ? sector_elements(dtype) : 1};
}

/// How far into a sector this row of the tile starts.
Value GpuEmitter::misalignment(const Side& fast, const Side& slow, Value row) {
  if (fast.sector == 1) return index_constant(0);
  const Value across = minimum(slow.corner + row, kernel_.extents[slow.loop] - 1);
  Value offset;
  within({scalar_counter(fast.loop, fast.corner), scalar_counter(slow.loop, across)},
         [&] { offset = index_value(fast.offset); });
  return offset & (fast.sector - 1);
}

/// Visits the tile's elements, with neighbouring threads along the side `fast`. A *run* is elements
/// that
/// adjoin in memory: a row of the tile, or all of it. If one starts 3 floats into a sector, 3
/// threads idle in front of it, so that no two warps share a sector.
void GpuEmitter::sweep_tile(const Side& fast, const Side& slow, const Body& body) {
  const std::int64_t length = fast.length, sector = fast.sector;
  const bool rows_adjoin = kernel_.stride_along(fast.offset, slow.loop) == length;
  const std::int64_t runs = rows_adjoin ? 1 : slow.length;
  const std::int64_t run = length * slow.length / runs;
  const std::int64_t pitch = ir::ceil_div(run + sector - 1, sector) * sector;
  const auto visit = [&](Value first) {
    const Value turn = first + thread_, row = turn / pitch;
    const Value in_run = turn % pitch - misalignment(fast, slow, row);
    const Value i = rows_adjoin ? in_run % length : in_run;
    const Value j = rows_adjoin ? in_run / length : row;
    const Counter along = scalar_counter(fast.loop, fast.corner + i);
    const Counter across = scalar_counter(slow.loop, slow.corner + j);
    const Value exists = (row < runs) & (in_run >= 0) & (in_run < run) &
                         (along.first <= along.range.high) & (across.first <= across.range.high);
    when(exists, {along, across}, body);
  };
  builder_.for_loop(index_constant(0), index_constant(runs * pitch),
                    index_constant(layout_.grid.threads), visit);
}

}  // namespace weft::lowering
