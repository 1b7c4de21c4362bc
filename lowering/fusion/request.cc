#include "weft/lowering/fusion/request.h"

#include <algorithm>

#include "weft/ir/dims.h"

namespace weft::lowering {
namespace {

std::int64_t trips(const Kernel& kernel, const Levels& loops) {
  std::int64_t count = 1;
  for (const Level& level : loops) count *= kernel.extents[level.loop];
  return count;
}

}  // namespace

Levels own_loops(const Kernel& kernel) {
  Levels loops;
  for (const LoopId loop : kernel.nest) loops.push_back({loop, Level::kOwnPass});
  return loops;
}

Levels loops_that_matter(const Kernel& kernel, const Position& at, Levels loops) {
  const LoopSet depends = kernel.loops_in(at);
  while (!loops.empty() && (set_of(loops.back().loop) & depends) == 0) loops.pop_back();
  return loops;
}

void Request::repeat_in(const Kernel& kernel, const Levels& other_loops) {
  Levels other = loops_that_matter(kernel, at, other_loops);
  if (trips(kernel, other) > trips(kernel, loops)) std::swap(loops, other);
  for (auto level = std::ranges::mismatch(loops, other).in1; level != loops.end(); ++level) {
    level->pass = Level::kSeveralPasses;
  }
}

bool Request::is_in_several_passes() const {
  return std::ranges::count(loops, Level::kSeveralPasses, &Level::pass) > 0;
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
