// The loops of a CPU's kernel: one for each level of its schedule.
#include "weft/lowering/cpu/kernel.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/lowering/cpu/emitter.h"
#include "weft/lowering/cpu/product.h"
#include "weft/lowering/kernel/queries.h"

namespace weft::lowering {

using enum Level::Kind;

CpuEmitter::CpuEmitter(Builder& builder, const Kernel& kernel, const Schedule& schedule,
                       std::vector<Pointer> buffers)
    : GraphEmitter(builder, kernel, std::move(buffers)),
      schedule_(schedule),
      thread_levels_(static_cast<int>(schedule.loops_of(kThread).size())),
      shares_(kernel.extents.size()) {}

void CpuEmitter::emit_tasks(Value begin, Value end) {
  hoist_roots(0);
  const std::int64_t parts = schedule_.parts(), chunks = schedule_.chunks;
  if (schedule_.owned_index) {
    first_owned_ = begin;
    end_of_owned_ = end;
    return emit_parts(zero(), builder_.index(parts));
  }
  if (!accumulates(kernel_)) return emit_parts(begin, end);
  builder_.for_loop(begin, end, builder_.index(1), [&](Value chunk) {
    for (const Root& root : kernel_.roots) {
      if (root.accumulates()) start_accumulator(root, chunk);
    }
    emit_parts(chunk * parts / chunks, (chunk + 1) * parts / chunks);
    for (const auto& [root, accumulator] : accumulators_) finish_accumulator(*root);
  });
}

// The levels of threads are one loop, whose counter has a digit for each.
void CpuEmitter::emit_parts(Value begin, Value end) {
  builder_.for_loop(begin, end, builder_.index(1), [&](Value number) {
    std::vector<Counter> counters;
    Value rest = cast(number, u64);
    for (int depth = thread_levels_ - 1; depth >= 0; --depth) {
      const auto [kind, loop, parts] = schedule_.levels[depth];
      const Value digit = cast(depth == 0 ? rest : rest % parts, i64);
      rest = rest / parts;
      if (has_loop(unbound_at(thread_levels_), loop)) {
        shares_[loop].part = {digit, parts};
      } else {
        counters.push_back({loop, digit, 1, {0, parts - 1}});
      }
    }
    within(std::move(counters), [&] { emit_level(thread_levels_); });
  });
}

/// Emits what happens inside the first `depth` levels.
void CpuEmitter::emit_level(int depth) {
  with_stages(depth, [&] {
    write_roots(depth);
    if (depth < std::ssize(schedule_.levels)) emit_loop(depth);
    count_accumulated_rows(depth);
  });
}

void CpuEmitter::emit_loop(int depth) {
  const Level& level = schedule_.levels[depth];
  const LoopId loop = level.loop;
  hoist_roots(depth);
  if (kernel_.roots[0].is_running() && kernel_.ordered == set_of(loop))
    start_running_sums(kernel_.roots[0]);
  const auto body = [&] {
    if (depth + 1 == std::ssize(schedule_.levels)) prefetch_in(kRootsPass, loop);
    if_owned(depth + 1, [&] { emit_level(depth + 1); });
  };
  if (level.kind == kSplit) return split_loop(level, body);
  if (level.kind == kVector) return vector_loop(loop, level.size, shares_[loop], body);
  in_steps(stretches_of(loop, shares_[loop], /*is_cut=*/false)[0], 1, shares_[loop],
           [&](Value trip, int /*count*/, Range range) { within({{loop, trip, 1, range}}, body); });
}

// The last block of a stretch may be shorter. It needs no code of its own.
void CpuEmitter::split_loop(const Level& level, const Body& body) {
  Share& share = shares_[level.loop];
  const Share whole = share;
  for (const Range stretch : stretches_of(level.loop, whole, /*is_cut=*/true)) {
    const std::int64_t length = stretch.high + 1 - stretch.low, size = std::min(level.size, length);
    const Range rounded_up{stretch.low, stretch.low + ir::ceil_div(length, size) * size - 1};
    in_steps(rounded_up, static_cast<int>(size), whole, [&](Value first, int /*count*/, Range) {
      share.block = {first, minimum(first + size, stretch.high + 1), size, stretch};
      within({}, body);
    });
  }
  share = whole;
}

// Shapes are static, so what is left after the whole vectors is a few shorter ones. They need no
// mask, and touch no memory outside the buffers.
void CpuEmitter::vector_loop(LoopId loop, std::int64_t width, const Share& share,
                             const Body& body) {
  const int lanes = schedule_.vector_length(width, kernel_.extents[loop]);
  for (const Range stretch : stretches_of(loop, share, /*is_cut=*/true)) {
    in_steps(stretch, lanes, share, [&](Value first, int count, Range range) {
      if (count == lanes) return within({{loop, first, lanes, range}}, body);
      for (std::int64_t next = range.low; next <= range.high;) {
        const int fewer = schedule_.vector_length(width, range.high + 1 - next);
        within({{loop, builder_.index(next), fewer, {next, next + fewer - 1}}}, body);
        next += fewer;
      }
    });
  }
}

/// A loop that is cut has a copy of its body for each stretch, in which pads and concatenations
/// need no test.
std::vector<Range> CpuEmitter::stretches_of(LoopId loop, const Share& share, bool is_cut) const {
  if (share.block) return {share.block->stretch};
  if (!is_cut) return {{0, kernel_.extents[loop] - 1}};
  const int lanes = schedule_.find(kSplit, loop) ? 1 : schedule_.register_lanes;
  const std::vector<std::int64_t> points = cut_points(kernel_, loop, lanes);
  std::vector<Range> stretches;
  for (std::size_t i = 0; i + 1 < points.size(); ++i)
    stretches.push_back({points[i], points[i + 1] - 1});
  return stretches;
}

/// Goes through this share of a stretch in whole steps. The last share also gets the trips that are
/// left over, as one shorter step.
void CpuEmitter::in_steps(Range stretch, int step, const Share& share, const StepBody& body) {
  const std::int64_t steps = (stretch.high + 1 - stretch.low) / step,
                     rest = stretch.low + steps * step;
  Value first = builder_.index(stretch.low), end = builder_.index(rest);
  std::optional<Value> is_last;
  if (share.block) {
    first = share.block->first;
    end = minimum(share.block->end, rest);
    is_last = share.block->end == stretch.high + 1;
  } else if (share.part) {
    const auto [index, count] = *share.part;
    first = index * steps / count * step + stretch.low;
    end = (index + 1) * steps / count * step + stretch.low;
    is_last = index == count - 1;
  }
  if (steps > 0) {
    builder_.for_loop(first, end, builder_.index(step),
                      [&](Value at) { body(at, step, {stretch.low, rest - 1}); });
  }
  if (rest > stretch.high) return;
  const auto do_rest = [&] {
    body(builder_.index(rest), static_cast<int>(stretch.high + 1 - rest), {rest, stretch.high});
  };
  is_last ? builder_.if_then(*is_last, do_rest) : do_rest();
}

/// Whether level number `depth`, counted from 1, is the one that completes these loops.
bool CpuEmitter::becomes_bound(LoopSet loops, int depth) const {
  return (loops & unbound_at(depth)) == 0 && (loops & unbound_at(depth - 1)) != 0;
}

void CpuEmitter::hoist_roots(int depth) {
  const LoopSet unbound = unbound_at(depth);
  std::vector<NodeId> needed;
  for (const Root& root : kernel_.roots) {
    if ((root.loops & unbound) != 0) needed = detail::joined(needed, root.children());
  }
  hoist(needed, unbound);
}

/// Skips the rest of another thread's update as soon as its row is known.
void CpuEmitter::if_owned(int depth, const Body& body) {
  const std::optional<NodeId> owned = schedule_.owned_index;
  if (!owned || !becomes_bound(kernel_.nodes[*owned].depends, depth)) return body();
  const Value row = value(*owned);
  builder_.if_then((row >= first_owned_) & (row < end_of_owned_), [&] { within({}, body); });
}

/// Asks for as many cache lines as one trip of the pass's vector loop uses.
void CpuEmitter::prefetch_in(NodeId pass, LoopId loop) {
  constexpr int kLineBytes = 64;
  const Counter at = counter(loop);
  for (const Prefetch& prefetch : schedule_.prefetches) {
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

void emit_cpu_kernel(Builder& builder, const Launch& launch, std::vector<Pointer> buffers,
                     Value begin, Value end) {
  if (const std::optional<ProductTiles>& tiles = launch.schedule.product)
    return ProductEmitter(builder, launch.kernel, *tiles, std::move(buffers))
        .emit_tasks(begin, end);
  CpuEmitter(builder, launch.kernel, launch.schedule, std::move(buffers)).emit_tasks(begin, end);
}

}  // namespace weft::lowering
