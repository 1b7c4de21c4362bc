#include "weft/lowering/schedule.h"

#include "weft/lowering/fusion/fuse.h"
#include "weft/lowering/passes/defer_scan_outputs.h"
#include "weft/lowering/passes/expand_determinants.h"
#include "weft/lowering/passes/hoist_invariants.h"
#include "weft/lowering/passes/in_place.h"
#include "weft/lowering/passes/legalize_for_nccl.h"
#include "weft/lowering/passes/passes.h"
#include "weft/lowering/passes/widen_bf16_products.h"
#include "weft/lowering/passes/widen_scatters.h"

namespace weft::lowering {

Platform platform_of(std::string_view target) {
  return target == "cpu" ? Platform::kCpu : Platform::kCuda;
}

ir::Program optimise(ir::Program program, std::string_view target) {
  const Platform platform = platform_of(target);
  if (target == "sm_75") program = widen_bf16_products(program);
  if (platform == Platform::kCuda) program = legalize_for_nccl(program);
  program = defer_scan_outputs(program);
  program = expand_scans(program);
  program = simplify(program);
  program = mask_updates(program);
  // The second `simplify` lets a convolution and its gradient share their patches.
  if (platform == Platform::kCuda) program = simplify(expand_convolutions(program));
  program = expand_determinants(program);
  program = lower_dots(program, platform);
  program = legalize(program, platform);
  program = hoist_invariants(program);
  program = widen_scatters(program, platform);
  if (platform == Platform::kCuda) {
    program = split_long_rows(program);
    program = prepare_scatters(program);
    program = prepare_sorts(program);
  }
  return order_reads_first(eliminate_dead_code(program));
}

Schedule lower(const ir::Program& program, std::string_view target) {
  return fuse(optimise(program, target), platform_of(target));
}

}  // namespace weft::lowering
