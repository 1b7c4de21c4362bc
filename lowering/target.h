// What a program is compiled for. Passes, fusion and scheduling ask this value, and nothing else,
// about the machine, so one process can compile for several.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "weft/ir/op.h"
#include "weft/runtime/device.h"

namespace weft::lowering {

using detail::Platform;

enum class Architecture : std::uint8_t { kX86, kAarch64, kPtx };

struct Target {
  Platform platform;
  Architecture architecture;
  /// LLVM's names, such as "znver4" and "+avx2,-avx512f", or "sm_90" and "+ptx78".
  std::string processor, features;
  /// If not empty, the processor whose timings guide LLVM, with no claim to its features.
  std::string tuning = {};

  /// The most that one instruction loads, and how many such vectors a thread's registers hold.
  int vector_bytes, vector_registers;
  /// Whether loading lanes from all over memory costs much more than loading neighbours.
  bool gathers_slowly = false;
  /// Whether a multiplication and an addition are one instruction, or else `fma` takes dozens.
  bool has_fma = true;
  /// Whether one instruction rounds a float to a whole number, and whether one converts f16.
  bool has_rounding = true, converts_f16 = true;
  /// The most threads that can share one reduction.
  int max_team = 1;
  /// Whether a scatter's threads update the array at the same time, or else go in order.
  bool scatters_at_once = false;
  /// Whether a sort is made of kernels, or else is a call on the runtime.
  bool sorts_in_kernels = false;
  /// Whether an array that will be written whole is filled first all the same. That keeps tools
  /// quiet which report reads of fresh memory.
  bool fills_fresh_memory = false;
  /// The wait until the host can branch on a result, in the time that converting an element takes.
  std::int64_t cost_of_reading_back = 0;
  /// Whether the kernel at hand shares a team with other steps of its loop.
  bool shares_team = false;
  /// Whether one instruction rounds two f32 to a pair of f16 or of bf16.
  bool rounds_pairs = false;
  /// Whether it has instructions that estimate 2^x, 1 / x and quotients.
  bool has_estimates = false;
  /// Temporaries of up to this many bytes are not worth the launches that tiles would take.
  std::int64_t spare_bytes = 0;

  /// If not, every op that has an expansion in Weft's own primitives takes it.
  bool has_libraries = true;
  bool multiplies_bf16 = true;
  /// Whether the code can call on runtime/abi.h. If not, it runs on one thread and calls nothing.
  bool has_runtime = true;

  bool is_gpu() const { return platform == Platform::kCuda; }
  bool has_teams() const { return max_team > 1; }

  /// Whether a reduction is done by a kernel of its operand's shape, whose parts each fold what
  /// they compute. So a loss shares one pass over the data with its gradient.
  bool accumulates(const Shape& operand, const Dims& axes) const;
};

/// The processor that this process runs on, or the lesser one that `WEFT_CPU_TARGET` names.
const Target& host_target();

/// "cpu" or "native" for the host, an x86-64 processor such as "x86-64-v3", "aarch64", or "sm_75",
/// "sm_80" or "sm_90". After any of them, "+no-libraries" clears `has_libraries`. Throws `Error`
/// for another name.
Target target_named(std::string_view name);
/// The CPU of that name, for code that is linked with nothing. It has no libraries and no runtime,
/// and on x86-64 only those of its features that x86_features.h lists.
Target freestanding_target(std::string_view name);

/// Whether threads can combine their updates with one element at the same time.
bool has_atomic_update(const ir::Op& scatter, DType dtype);
/// Whether a reduction has one result, and more terms than one team should fold.
bool is_large_with_one_result(const Shape& operand, const Dims& axes);

}  // namespace weft::lowering
