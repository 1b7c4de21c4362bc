#include "weft/lowering/stablehlo/pipeline.h"

#include "weft/ir/passes/passes.h"
#include "weft/lowering/passes/prepare_scatters.h"
#include "weft/lowering/stablehlo/checks.h"
#include "weft/lowering/stablehlo/edges.h"
#include "weft/lowering/stablehlo/functions.h"
#include "weft/lowering/stablehlo/hide_algebra.h"
#include "weft/lowering/stablehlo/host_ops.h"
#include "weft/lowering/stablehlo/indices.h"
#include "weft/lowering/stablehlo/print.h"

namespace weft::lowering::stablehlo {

ir::Program prepare(ir::Program program, const Target& target) {
  program = replace_host_ops(ir::expand_scans(program), target);
  program = ir::simplify(checks_into_results(program));
  // StableHLO leaves the order of overlapping windows open, as a GPU does.
  program = bound_indices(prepare_scatters(program));
  program = spell_out_edges(expand_functions(program));
  return hide_algebra(ir::eliminate_dead_code(ir::simplify(program)));
}

std::string to_text(const ir::Program& program, const Target& target) {
  return print_module(prepare(program, target));
}

}  // namespace weft::lowering::stablehlo
