#include "weft/core/execute/object.h"

#include "weft/base/large_stack.h"
#include "weft/core/execute/executables.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"

namespace weft::detail {

ExportedObject compile_to_object(const ir::Program& program, std::string_view target,
                                 std::string_view name) {
  return on_large_stack([&] {
    return lowering::compile_to_object(checked_and_pruned(ir::inline_calls(program)),
                                       lowering::freestanding_target(target), name);
  });
}

}  // namespace weft::detail
