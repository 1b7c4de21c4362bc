#include "weft/lowering/fusion/request.h"

#include <algorithm>

#include "weft/ir/dims.h"

namespace weft::lowering {
namespace {

std::int64_t trips(const Kernel& kernel, const Surroundings& loops) {
  std::int64_t count = 1;
  for (const LoopRun& run : loops) count *= kernel.extents[run.loop];
  return count;
}

}  // namespace

Surroundings own_loops(const Kernel& kernel) {
  Surroundings loops;
  for (const LoopId loop : kernel.nest) loops.push_back({loop, LoopRun::kOwnPass});
  return loops;
}

Surroundings loops_that_matter(const Kernel& kernel, const Position& at, Surroundings loops) {
  const LoopSet depends = kernel.loops_in(at);
  while (!loops.empty() && (set_of(loops.back().loop) & depends) == 0) loops.pop_back();
  return loops;
}

void Request::repeat_in(const Kernel& kernel, const Surroundings& other_loops) {
  Surroundings other = loops_that_matter(kernel, at, other_loops);
  if (trips(kernel, other) > trips(kernel, loops)) std::swap(loops, other);
  for (auto run = std::ranges::mismatch(loops, other).in1; run != loops.end(); ++run) {
    run->pass = LoopRun::kSeveralPasses;
  }
}

bool Request::is_in_several_passes() const {
  return std::ranges::count(loops, LoopRun::kSeveralPasses, &LoopRun::pass) > 0;
}

std::int64_t Request::evaluations(const Kernel& kernel) const { return trips(kernel, loops); }

bool Request::covers(const Kernel& kernel, const Shape& shape) const {
  for (int depth = kernel.domain.size(); depth >= 0; --depth) {
    const Shape outer = ir::subrange(kernel.domain, 0, depth);
    if (ir::product(outer) != ir::product(shape)) continue;
    const Affine offset = offset_of(kernel.position, outer);
    return offset == offset_of(at, shape) && kernel.loops_in(offset) == kernel.loops_in(at);
  }
  return false;
}

}  // namespace weft::lowering
