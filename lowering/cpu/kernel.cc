#include "weft/lowering/cpu/kernel.h"

#include <algorithm>
#include <map>
#include <set>

#include "weft/ir/primitives.h"
#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/codegen/totals.h"
#include "weft/lowering/cpu/shuffles.h"
#include "weft/lowering/cpu/tiles.h"
#include "weft/lowering/schedule/long_sums.h"
#include "weft/lowering/schedule/prefetch.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Node::Kind;

class CpuKernelEmitter final : public GraphEmitter {
 public:
  CpuKernelEmitter(Builder& builder, const Kernel& kernel, const CpuStrategy& strategy,
                   std::vector<Pointer> buffers)
      : GraphEmitter(builder, kernel, std::move(buffers)),
        strategy_(strategy),
        prefetches_(plan_prefetches(kernel)) {}

  void emit_tasks(Value begin, Value end) {
    hoist_roots(0);
    if (strategy_.owned_index) {
      first_owned_ = begin;
      end_of_owned_ = end;
      return emit_units(builder_.index(0), builder_.index(strategy_.units));
    }
    if (!std::ranges::any_of(kernel_.roots, &Root::combiner)) return emit_units(begin, end);
    builder_.for_loop(begin, end, builder_.index(1), [&](Value chunk) {
      start_accumulators(chunk);
      emit_units(chunk * strategy_.units / kernel_.chunks,
                 (chunk + 1) * strategy_.units / kernel_.chunks);
      finish_accumulators();
    });
  }

 private:
  /// Where the values of an accumulating root are folded.
  struct Accumulator {
    /// The chunk's row of the root's buffer.
    Pointer row;
    /// If the vector loop is one of those folded over: a vector for each element of the row.
    std::optional<Pointer> spread;
    std::optional<RowSettler> settler;
  };

  /// One of the parts into which a vector loop is cut.
  struct Piece {
    Value index;
    std::int64_t count;
  };

  // The nest.

  void emit_units(Value begin, Value end) {
    builder_.for_loop(begin, end, builder_.index(1), [&](Value unit) {
      const Piece piece{unit % strategy_.pieces, strategy_.pieces};
      const auto outer = std::span(kernel_.nest).first(strategy_.outer_loops);
      within(unflatten(unit / strategy_.pieces, outer),
             [&] { emit_level(strategy_.outer_loops, piece); });
    });
  }

  LoopSet loops_from(int depth) const { return set_of(std::span(kernel_.nest).subspan(depth)); }

  void hoist_roots(int depth) {
    std::vector<NodeId> needed;
    for (const Root& root : kernel_.roots) {
      if ((root.loops & loops_from(depth)) == 0) continue;
      for (const NodeId id : nodes_of(root)) needed.push_back(id);
    }
    hoist(needed, loops_from(depth));
  }

  /// Emits what happens once the first `depth` loops of the nest are bound.
  void emit_level(int depth, const Piece& piece) {
    write_roots(depth);
    if (depth < std::ssize(kernel_.nest)) emit_loop(depth, piece);
    count_accumulated_rows(depth);
  }

  void emit_loop(int depth, const Piece& piece) {
    hoist_roots(depth);
    const LoopId loop = kernel_.nest[depth];
    if (kernel_.roots[0].running && kernel_.ordered == set_of(loop)) {
      start_running_sums(kernel_.roots[0]);
    }
    const auto body = [&] {
      if (depth + 1 == std::ssize(kernel_.nest)) prefetch_in(kRootsPass, loop);
      if_owned(depth + 1, [&] { emit_level(depth + 1, piece); });
    };
    if (loop == strategy_.vector_loop) {
      vector_loop(loop, piece, [&] { with_short_rows(body); });
    } else {
      scalar_loop(loop, body);
    }
  }

  /// Skips the rest of another thread's update as soon as its index is known.
  void if_owned(int depth, const Builder::Body& body) {
    const LoopSet needed =
        strategy_.owned_index ? kernel_.nodes[*strategy_.owned_index].depends : 0;
    if ((needed & loops_from(depth - 1)) == 0 || (needed & loops_from(depth)) != 0) return body();
    const Value index = value(*strategy_.owned_index);
    builder_.if_then((index >= first_owned_) & (index < end_of_owned_), [&] { within({}, body); });
  }

  /// Asks for as many cache lines as one trip of the pass's vector loop uses.
  void prefetch_in(NodeId pass, LoopId loop) {
    constexpr int kLineBytes = 64;
    const Counter at = counter(loop);
    for (const Prefetch& prefetch : prefetches_) {
      if (prefetch.pass != pass || prefetch.loop != loop || at.lanes == 1) continue;
      if (pass == kRootsPass && (kernel_.loops_in(prefetch.offset) & ~set_of(kernel_.nest)) != 0) {
        continue;
      }
      within({{loop, at.first, 1, at.range}}, [&] {
        for (int lane = 0; lane < at.lanes; lane += kLineBytes / itemsize(prefetch.dtype)) {
          builder_.prefetch(buffers_[prefetch.slot], index_value(prefetch.offset + lane),
                            prefetch.dtype);
        }
      });
    }
  }

  /// All values come before any store, because a root may overwrite an input.
  void write_roots(int depth) {
    std::vector<std::pair<const Root*, Value>> due;
    for (const Root& root : kernel_.roots) {
      const bool was_written =
          depth > strategy_.outer_loops && (root.loops & loops_from(depth - 1)) == 0;
      if ((root.loops & loops_from(depth)) == 0 && !was_written) {
        due.emplace_back(&root, value(root.value));
      }
    }
    for (const auto& [root, elements] : due) {
      if (root->combiner) {
        accumulate(*root, elements);
      } else if (root->atomic) {
        update_lane_by_lane(*root, elements);
      } else {
        write(root->slot, root->offset, root->running ? add_running(*root, elements) : elements);
      }
    }
  }

  // Memory.

  /// A chunk accumulates in its own row of the buffer.
  Pointer memory_of(int slot) const {
    for (const auto& [root, accumulator] : accumulators_) {
      if (root->slot == slot) return accumulator.row;
    }
    return buffers_[slot];
  }

  /// Runs one trip of the vector loop with the columns of its short rows on the stack. A tail is
  /// left to gathers, which compile sooner.
  void with_short_rows(const Builder::Body& body) {
    const int lanes = counter(strategy_.vector_loop).lanes;
    if (lanes % strategy_.register_lanes != 0) return body();
    for (const ShortRows& rows : strategy_.short_rows) {
      columns_[&rows] = builder_.stack(rows.length * lanes * itemsize(rows.dtype));
      if (rows.is_read) transpose_rows(rows, /*to_memory=*/false);
    }
    body();
    for (const ShortRows& rows : strategy_.short_rows) {
      if (rows.is_written) transpose_rows(rows, /*to_memory=*/true);
    }
    columns_.clear();
  }

  /// Moves a register's worth of rows at a time between memory and the stack.
  void transpose_rows(const ShortRows& rows, bool to_memory) {
    const int lanes = counter(strategy_.vector_loop).lanes, side = strategy_.register_lanes;
    const Pointer memory = first_row(rows), stack = columns_.at(&rows);
    for (std::int64_t row = 0; row < lanes; row += side) {
      const auto place = [&](bool in_memory, std::int64_t i) {
        return in_memory ? std::pair(memory, builder_.index(row * rows.length + i * side))
                         : std::pair(stack, builder_.index(i * lanes + row));
      };
      std::vector<Value> vectors;
      for (std::int64_t i = 0; i < rows.length; ++i) {
        const auto [base, offset] = place(!to_memory, i);
        vectors.push_back(builder_.load(base, offset, rows.dtype, side));
      }
      vectors = to_memory ? to_block(std::move(vectors)) : to_columns(std::move(vectors));
      for (std::int64_t i = 0; i < rows.length; ++i) {
        const auto [base, offset] = place(to_memory, i);
        builder_.store(base, offset, vectors[i]);
      }
    }
  }

  Pointer first_row(const ShortRows& rows) {
    Counter first_lane = counter(strategy_.vector_loop);
    first_lane.lanes = 1;
    Value offset;
    within({first_lane}, [&] { offset = index_value(rows.start); });
    return builder_.advance(memory_of(rows.slot), offset * itemsize(rows.dtype));
  }

  /// Where the elements lie on the stack, if they are a column of short rows.
  std::optional<Pointer> find_column(int slot, const Affine& offset) {
    if (columns_.empty()) return std::nullopt;
    const ShortRows* rows = rows_holding(strategy_.short_rows, kernel_, slot, offset);
    if (rows == nullptr) return std::nullopt;
    const int bytes = counter(strategy_.vector_loop).lanes * itemsize(rows->dtype);
    return builder_.advance(columns_.at(rows), index_value(offset - rows->start) * bytes);
  }

  Value read(int slot, const Affine& offset, DType dtype) {
    const std::optional<Pointer> column = find_column(slot, offset);
    if (!column) return load(memory_of(slot), offset, dtype);
    return builder_.load(*column, builder_.index(0), dtype, counter(strategy_.vector_loop).lanes);
  }

  void write(int slot, const Affine& offset, Value elements) {
    const std::optional<Pointer> column = find_column(slot, offset);
    if (!column) return store(memory_of(slot), offset, elements);
    builder_.store(*column, builder_.index(0),
                   splat(elements, counter(strategy_.vector_loop).lanes));
  }

  Value emit_load(const Node& node) override { return read(node.slot, node.index, node.dtype); }

  // Vector loops.

  int lanes_for(LoopId loop) const { return strategy_.vector_length(kernel_.extents[loop]); }

  void vector_loop(LoopId loop, const Piece& piece, const Builder::Body& body) {
    const int lanes = lanes_for(loop);
    const std::vector<std::int64_t> points = cut_points(kernel_, loop);
    for (std::size_t i = 0; i + 1 < points.size(); ++i) {
      const std::int64_t begin = points[i], end = points[i + 1];
      const std::int64_t vectors = (end - begin) / lanes, tail = begin + vectors * lanes;
      const auto start_of = [&](Value some_piece) {
        return some_piece * vectors / piece.count * lanes + begin;
      };
      if (vectors > 0) {
        builder_.for_loop(
            start_of(piece.index), start_of(piece.index + 1), builder_.index(lanes),
            [&](Value first) { within({{loop, first, lanes, {begin, tail - 1}}}, body); });
      }
      if (tail == end) continue;
      builder_.if_then(piece.index == piece.count - 1, [&] { emit_tail(loop, tail, end, body); });
    }
  }

  /// Shapes are static, so what is left after the whole vectors is a few shorter ones. They need no
  /// mask, and touch no memory outside the buffers.
  void emit_tail(LoopId loop, std::int64_t first, std::int64_t end, const Builder::Body& body) {
    for (int lanes = 0; first < end; first += lanes) {
      lanes = strategy_.vector_length(end - first);
      within({{loop, builder_.index(first), lanes, {first, first + lanes - 1}}}, body);
    }
  }

  // Folding. Accumulators are stack slots, which LLVM turns into registers.

  Value identity(const ir::Primitive& combiner, DType dtype, int lanes) {
    return splat(builder_.constant(ir::identity_of(combiner, dtype)), lanes);
  }

  void fold_into(Pointer slot, Value offset, const ir::Primitive& combiner, Value term) {
    const Value so_far = builder_.load(slot, offset, term.dtype, term.lanes);
    builder_.store(slot, offset, combine(combiner, so_far, term));
  }

  /// Several lanes may go to one element.
  void update_lane_by_lane(const Root& root, Value updates) {
    const Value offsets = index_value(root.offset);
    for (int lane = 0; lane < lanes_in(root.loops); ++lane) {
      const auto own = [&](Value x) { return x.lanes == 1 ? x : lanes_of(x, lane, 1); };
      fold_into(buffers_[root.slot], own(offsets), *root.atomic, own(updates));
    }
  }

  Value fold_lanes(const ir::Primitive& combiner, Value vector) {
    if (vector.lanes == 1) return vector;
    const int half = vector.lanes / 2;
    const Value folded = fold_lanes(
        combiner, combine(combiner, lanes_of(vector, 0, half), lanes_of(vector, half, half)));
    if (vector.lanes % 2 == 0) return folded;
    return combine(combiner, folded, lanes_of(vector, vector.lanes - 1, 1));
  }

  void for_each_element(const Root& root, const std::function<void(Value)>& body) {
    builder_.for_loop(builder_.index(0), builder_.index(root.row_size), builder_.index(1), body);
  }

  void start_accumulators(Value chunk) {
    const LoopId loop = strategy_.vector_loop;
    for (const Root& root : kernel_.roots) {
      if (!root.combiner) continue;
      const DType dtype = kernel_.nodes[root.value].dtype;
      const std::int64_t row_bytes = root.row_size * itemsize(dtype);
      Accumulator& accumulator = accumulators_[&root];
      accumulator.row = builder_.advance(buffers_[root.slot], chunk * row_bytes);
      const bool is_spread = loop != kNoLoop && (kernel_.loops_in(root.offset) & set_of(loop)) == 0;
      const int lanes = is_spread ? lanes_for(loop) : 1;
      if (is_spread) accumulator.spread = builder_.stack(row_bytes * lanes);
      for_each_element(root, [&](Value i) {
        builder_.store(accumulator.spread.value_or(accumulator.row), i * lanes,
                       identity(*root.combiner, dtype, lanes));
      });
      if (must_settle(kernel_, strategy_, root)) start_settler(root, chunk, lanes);
    }
  }

  /// Each element of the root's row has `width` lanes.
  void start_settler(const Root& root, Value chunk, int width) {
    Accumulator& accumulator = accumulators_.at(&root);
    const RowSettler::Row row{.recent = accumulator.spread.value_or(accumulator.row),
                              .settled = room_for_totals(root, chunk * root.row_size, width),
                              .size = root.row_size * width,
                              .lanes = accumulator.spread ? width : strategy_.register_lanes};
    accumulator.settler.emplace(builder_, row, kMaxPlainTerms);
  }

  /// A row of f64, on the stack or else from element `first` of the root's buffer for them.
  Pointer room_for_totals(const Root& root, Value first, int width) {
    if (!root.totals_slot) return builder_.stack(root.row_size * width * itemsize(f64));
    return builder_.advance(buffers_[*root.totals_slot], first * itemsize(f64));
  }

  /// The loops that a root folds over come first, so each trip of the last of them adds one row.
  void count_accumulated_rows(int depth) {
    for (const Root& root : kernel_.roots) {
      if (!root.combiner || kernel_.loops_in(root.offset) != loops_from(depth)) continue;
      if (const auto& settler = accumulators_.at(&root).settler) settler->count_trip();
    }
  }

  void accumulate(const Root& root, Value term) {
    if (const std::optional<Pointer> spread = accumulators_.at(&root).spread) {
      fold_into(*spread, index_value(root.offset) * lanes_for(strategy_.vector_loop),
                *root.combiner, splat(term, lanes_in(root.loops)));
    } else {
      const Value so_far = read(root.slot, root.offset, term.dtype);
      write(root.slot, root.offset, combine(*root.combiner, so_far, term));
    }
  }

  void finish_accumulators() {
    for (const Root& root : kernel_.roots) {
      if (!root.combiner) continue;
      const Accumulator& accumulator = accumulators_.at(&root);
      if (accumulator.settler) accumulator.settler->finish();
      if (!accumulator.spread) continue;
      const int lanes = lanes_for(strategy_.vector_loop);
      for_each_element(root, [&, spread = *accumulator.spread](Value i) {
        const Value vector =
            builder_.load(spread, i * lanes, kernel_.nodes[root.value].dtype, lanes);
        builder_.store(accumulator.row, i, fold_lanes(*root.combiner, vector));
      });
    }
  }

  // Running sums. Every one of them is a result, so they are kept in f64.

  void start_running_sums(const Root& root) {
    const RunningRow row(kernel_, strategy_, root);
    const Value first = index_value(row.outer_offset) / kernel_.trips(kernel_.ordered);
    running_sums_ = room_for_totals(root, first, row.width);
    for_each_vector(builder_, root.row_size * row.width, strategy_.register_lanes,
                    [&](Value offset, int lanes) {
                      builder_.store(running_sums_, offset, identity(ir::kAdd, f64, lanes));
                    });
  }

  Value add_running(const Root& root, Value term) {
    const RunningRow row(kernel_, strategy_, root);
    const Value wide = cast(splat(term, lanes_in(root.loops)), f64);
    if (row.width == 1) {
      const Value sums = load(running_sums_, row.inner_offset, f64) + wide;
      store(running_sums_, row.inner_offset, sums);
      return cast(sums, f32);
    }
    const Value first = index_value(row.inner_offset * row.width);
    const Value sums = builder_.load(running_sums_, first, f64, wide.lanes) + wide;
    builder_.store(running_sums_, first, sums);
    return cast(sums, f32);
  }

  // Reductions.

  /// Inside the vector loop, each lane does its own reduction. Elsewhere the lanes share one.
  Value emit_reduction(NodeId id) override {
    const Node& node = kernel_.nodes[id];
    const NodeId term = node.operands[0];
    if (node.loops.empty()) return value(term);
    const ir::Primitive& combiner = node.op.value().primitive();
    const int outer_lanes = lanes_in(node.depends);
    const LoopId shared_loop = outer_lanes == 1 ? node.loops.back() : kNoLoop;
    const int lanes = outer_lanes == 1 ? lanes_for(shared_loop) : outer_lanes;

    const Value zero = builder_.index(0);
    const Pointer total = builder_.stack(std::int64_t{lanes} * itemsize(node.dtype));
    builder_.store(total, zero, identity(combiner, node.dtype, lanes));
    const std::map<NodeId, Row> rows = rows_to_keep(node, outer_lanes);
    const std::optional<Settling> settling = settling_of(kernel_, strategy_, node, shared_loop);
    std::optional<RowSettler> settler;
    if (settling) {
      const Pointer settled = builder_.stack(std::int64_t{lanes} * itemsize(f64));
      settler.emplace(builder_, RowSettler::Row{total, settled, lanes, lanes}, settling->period);
    }

    const auto emit_own_loop = [&](LoopId loop, const Builder::Body& body) {
      const auto trip = [&] {
        body();
        if (settling && settler && loop == settling->loop) settler->count_trip();
      };
      loop == shared_loop ? vector_loop(loop, {zero, 1}, trip) : scalar_loop(loop, trip);
    };
    nest_around(term, node.loops, emit_own_loop, [&] {
      if (shared_loop != kNoLoop) prefetch_in(id, shared_loop);
      const int here = lanes_in(node.depends | set_of(node.loops));
      for (const auto& [kept, row] : rows) {
        const Value elements = splat(value(kept), here);
        builder_.store(row.elements, counter(row.loop).first * row.width, elements);
      }
      fold_into(total, zero, combiner, splat(value(term), here));
    });

    if (settler) settler->finish();
    for (const auto& [kept, row] : rows) remember_row(kept, row);
    const Value totals = builder_.load(total, zero, node.dtype, lanes);
    return outer_lanes == 1 ? fold_lanes(combiner, totals) : totals;
  }

  /// Stack space for the costly values that this pass over a row computes and a later one needs.
  std::map<NodeId, Row> rows_to_keep(const Node& reduction, int width) {
    constexpr int kMaxRows = 4;
    const LoopId loop = reduction.loops.back();
    const std::int64_t extent = kernel_.extents[loop];
    std::map<NodeId, Row> rows;
    if (reduction.loops.size() > 1 || extent * width > kMaxCachedRow) return rows;
    std::set<NodeId> seen;
    for (std::vector<NodeId> open = reduction.operands; !open.empty() && rows.size() < kMaxRows;) {
      const NodeId id = open.back();
      open.pop_back();
      const Node& node = kernel_.nodes[id];
      if ((node.depends & set_of(loop)) == 0 || node.kind == kReduce || !seen.insert(id).second ||
          is_remembered(id)) {
        continue;
      }
      const LoopSet others = node.depends & ~set_of(loop);
      if (strategy_.is_worth_keeping[id] && is_home_of(others) && lanes_in(others) == width) {
        rows[id] = {loop, builder_.stack(extent * width * itemsize(node.dtype)), width};
      } else {
        open.insert(open.end(), node.operands.begin(), node.operands.end());
      }
    }
    return rows;
  }

  const CpuStrategy& strategy_;
  const std::vector<Prefetch> prefetches_;
  /// The values of `strategy_.owned_index` that this thread has.
  Value first_owned_, end_of_owned_;
  std::map<const Root*, Accumulator> accumulators_;
  Pointer running_sums_;
  /// For the trip of the vector loop that is being emitted.
  std::map<const ShortRows*, Pointer> columns_;
};

}  // namespace

void emit_cpu_kernel(Builder& builder, const Kernel& kernel, const CpuStrategy& strategy,
                     std::vector<Pointer> buffers, Value begin, Value end) {
  if (strategy.tile_loop != kNoLoop) {
    return emit_tiled_kernel(builder, kernel, strategy, std::move(buffers), begin, end);
  }
  CpuKernelEmitter(builder, kernel, strategy, std::move(buffers)).emit_tasks(begin, end);
}

}  // namespace weft::lowering
