// A plan as code for the CPU.
#pragma once

#include <functional>
#include <memory>

#include "weft/ir/eval/subnormals.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/plan/code.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

/// The plan must outlive the code.
std::unique_ptr<Code> compile_for_cpu(const Plan& plan, const Target& target,
                                      ir::Subnormals subnormals);

/// Emits each module that `compile_for_cpu` would compile. Most programs are one.
void for_each_cpu_module(const Plan& plan, const Target& target,
                         const std::function<void(Builder&)>& visit);

}  // namespace weft::lowering
