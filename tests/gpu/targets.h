// Runs functions as they are compiled for another target than the GPU's own.
#pragma once

#include <utility>

#include "tests/lowering/program_case.h"
#include "weft/core/execute/executables.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"

namespace weft::testing {

/// A function with its arguments, from which it must take all its arrays.
class OnTarget {
 public:
  OnTarget(lowering::Target target, const detail::FlatFunction& f, const Arrays& arguments)
      : target_(std::move(target)),
        program_(ir::eliminate_dead_code(
            ir::inline_calls(detail::trace("test", f, detail::types_of(arguments)).program))),
        arguments_(arguments) {}

  lowering::CompiledText text() const { return lowering::compile_to_text(program_, target_); }

  Arrays run(const detail::RunOptions& options = {}) const {
    const detail::SiteScope inside_weft({"run", {}});
    return detail::on_one_device(program_, {target_})->run(arguments_, options);
  }

 private:
  lowering::Target target_;
  ir::Program program_;
  Arrays arguments_;
};

}  // namespace weft::testing
