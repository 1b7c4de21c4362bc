// The four kinds of executable. Their programs hold no calls. Internal.
#pragma once

#include <memory>

#include "weft/core/execute/executable.h"
#include "weft/lowering/schedule/schedule.h"

namespace weft::detail {

/// Choices that the compiler otherwise makes by itself.
struct CompilerChoices {
  /// By default that of the device.
  std::optional<lowering::Target> target = {};
  lowering::Scheduler scheduler = lowering::choose_schedule;
};

/// One compiled function on one device, for a program with no `pmap` and no mesh.
std::unique_ptr<Executable> on_one_device(const ir::Program& program, CompilerChoices choices = {});

/// A fork and a join around one compiled function for each device. It takes the operands of the
/// `pmap` equation, and gives its results.
std::unique_ptr<Executable> on_many_devices(const ir::Program& program, const ir::Equation& pmap);

/// For a program that needs no segments. It is partitioned over its own mesh or that of its
/// arguments, once for each way in which those are split. With no mesh it runs on one device.
std::unique_ptr<Executable> on_any_mesh(const ir::Program& program);

/// Any other program. It is cut at each `pmap` and where the mesh changes, and the segments pass
/// arrays to each other, so values between two `pmap`s stay on their devices.
std::unique_ptr<Executable> in_segments(const ir::Program& program);

/// Those of `shard_map` count too.
bool contains_pmap(const ir::Op& op);

/// A fault of the program is reported even if nothing needs its result.
ir::Program checked_and_pruned(const ir::Program& without_calls);

/// Whether a GPU's kernels get the argument as a number, with no upload. That is for a scalar on
/// the host, unless it may come again, in which case one upload serves all calls.
bool is_passed_by_value(const Array& argument);

}  // namespace weft::detail
