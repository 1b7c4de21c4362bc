#include "weft/lowering/schedule.h"

#include "weft/lowering/fusion/fuse.h"
#include "weft/lowering/passes/passes.h"

namespace weft::lowering {

Schedule schedule_for(ir::Program program, Platform platform) {
  program = expand_scans(program);
  program = simplify(program);
  program = lower_dots(program);
  program = legalize(program);
  program = eliminate_dead_code(program);
  return fuse(program, platform);
}

}  // namespace weft::lowering
