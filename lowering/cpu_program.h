// A schedule as code for the CPU.
#pragma once

#include <functional>

#include "weft/ir/subnormals.h"
#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule.h"
#include "weft/runtime/abi.h"

namespace weft::lowering {

runtime::HostFunction compile_for_cpu(const Schedule& schedule, const BufferPlan& plan,
                                      ir::Subnormals subnormals);

/// Emits each module that `compile_for_cpu` would compile. Most programs are one.
void for_each_cpu_module(const Schedule& schedule, const BufferPlan& plan,
                         const std::function<void(Builder&)>& visit);

}  // namespace weft::lowering
