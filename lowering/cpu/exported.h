// A plan as an object file with two C functions:
//
//   int NAME(const void* input..., void* output..., void* workspace);
//   int NAME_supported(void);
//
// The first does what the runtime does around compiled code: it lays out the memory, sets the
// floating-point mode, and keeps an output from overwriting an input too early.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/ir/eval/subnormals.h"
#include "weft/lowering/plan/plan.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

struct ExportedObject {
  std::string bytes;
  /// A positive multiple of 64, which is enough at any address.
  std::int64_t workspace_bytes;
  /// What each status from 1 on means.
  std::vector<std::string> failures;
};

/// `arrays` are the plan's first inputs, which the object holds. The target has no runtime.
ExportedObject export_plan(const Plan& plan, std::span<const ir::HostArray> arrays,
                           const Target& target, ir::Subnormals subnormals, std::string_view name);

}  // namespace weft::lowering
