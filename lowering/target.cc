#include "weft/lowering/target.h"

#include <cstdlib>
#include <utility>
#include <vector>

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/x86_features.h"

namespace weft::lowering {
namespace {

using Features = llvm::StringMap<bool>;

Target x86_target(std::string_view processor, const Features& has) {
  std::vector<std::string> features;
  for (const auto& feature : has) {
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  }
  const int narrow_bytes = has.lookup("avx") ? 32 : 16;
  return {.platform = Platform::kCpu,
          .architecture = Architecture::kX86,
          .processor = std::string(processor),
          .features = llvm::join(features, ","),
          .vector_bytes = has.lookup("avx512f") ? 64 : narrow_bytes,
          .vector_registers = has.lookup("avx512f") ? 32 : 16,
          .gathers_slowly = true,
          .has_fma = has.lookup("fma"),
          .has_rounding = has.lookup("sse4.1"),
          .converts_f16 = has.lookup("f16c")};
}

/// Armv8.0, which every 64-bit Arm processor runs.
Target aarch64_target() {
  return {.platform = Platform::kCpu,
          .architecture = Architecture::kAarch64,
          .processor = "generic",
          .features = "+neon",
          .vector_bytes = 16,
          .vector_registers = 32,
          .gathers_slowly = true};
}

Target gpu_target(std::string_view chip) {
  return {.platform = Platform::kCuda,
          .architecture = Architecture::kPtx,
          .processor = std::string(chip),
          .features = "+ptx78",
          .vector_bytes = kVectorBytes,
          .vector_registers = 64,
          .max_team = kBlockThreads,
          .scatters_at_once = true,
          .sorts_in_kernels = true,
          .fills_fresh_memory = true,
          .cost_of_reading_back = 1 << 23,
          .rounds_pairs = chip != "sm_75",
          .has_estimates = true,
          .spare_bytes = 96 << 20,
          .multiplies_bf16 = chip != "sm_75"};
}

bool is_x86_processor(std::string_view name) {
  return llvm::X86::parseArchX86(name, /*Only64Bit=*/true) != llvm::X86::CK_None;
}

Features features_of(std::string_view processor) {
  llvm::SmallVector<llvm::StringRef> names;
  llvm::X86::getFeaturesForCPU(processor, names);
  Features features;
  // The list for x86-64-v3 has avx2, and leaves it understood that this means avx too.
  for (const llvm::StringRef name : names) {
    features[name] = true;
    llvm::X86::updateImpliedFeatures(name, /*Enabled=*/true, features);
  }
  return features;
}

Target find_host() {
  const Features present = llvm::sys::getHostCPUFeatures();
  const char* name = std::getenv("WEFT_CPU_TARGET");  // NOLINT(concurrency-mt-unsafe)
  if (!name || *name == '\0') return x86_target(llvm::sys::getHostCPUName(), present);

  if (!is_x86_processor(name)) {
    detail::fail("WEFT_CPU_TARGET is '{}', which names no x86-64 processor; try x86-64-v3", name);
  }
  const Features needed = features_of(name);
  for (const llvm::StringRef feature : needed.keys()) {
    if (present.contains(feature) && !present.lookup(feature)) {
      detail::fail("WEFT_CPU_TARGET is '{}', but this processor lacks {}; name a lesser one", name,
                   std::string_view(feature));
    }
  }
  return x86_target(name, needed);
}

bool folds_many_rows(const Shape& operand, const Dims& axes) {
  if (axes.empty()) return false;
  const std::int64_t rows = ir::product(ir::pick(operand, axes));
  const std::int64_t leading =
      ir::product(ir::subrange(operand, 0, static_cast<int>(axes.back()) + 1));
  return rows == leading && rows >= kMinAccumulatedRows &&
         ir::product(operand) > kMaxInlineReduction;
}

}  // namespace

// Teams fold columns well by themselves. A single thread would walk down each with a long stride.
bool Target::accumulates(const Shape& operand, const Dims& axes) const {
  return has_teams() ? is_large_with_one_result(operand, axes) : folds_many_rows(operand, axes);
}

const Target& host_target() {
  static const Target& host = *new Target(find_host());
  return host;
}

Target target_named(std::string_view name) {
  if (constexpr std::string_view kSuffix = "+no-libraries";
      name.ends_with(kSuffix) && name != kSuffix) {
    Target target = target_named(name.substr(0, name.size() - kSuffix.size()));
    target.has_libraries = false;
    return target;
  }
  if (name == "cpu" || name == "native") return host_target();
  if (name == "aarch64") return aarch64_target();
  // LLVM aborts the process on a name that it does not know.
  if (name == "sm_75" || name == "sm_80" || name == "sm_90") return gpu_target(name);
  if (is_x86_processor(name)) return x86_target(name, features_of(name));
  detail::fail(
      "cannot compile for '{}'; choose cpu, a processor such as x86-64-v3, aarch64, sm_75, "
      "sm_80 or sm_90, perhaps followed by +no-libraries",
      name);
}

Target freestanding_target(std::string_view name) {
  if (name != "native" && name != "cpu" && name != "aarch64" && !is_x86_processor(name)) {
    detail::fail(
        "cannot export for '{}'; choose native, x86-64, x86-64-v2, x86-64-v3, x86-64-v4 or aarch64",
        name);
  }
  Target target = target_named(name);
  target.has_libraries = target.has_runtime = false;
  target.sorts_in_kernels = true;
  if (target.architecture != Architecture::kX86) return target;
  std::vector<std::string> features;
  for (const X86Feature& feature : x86_features_of(target))
    features.push_back("+" + std::string(feature.name));
  target.features = llvm::join(features, ",");
  target.tuning = std::exchange(target.processor, "x86-64");
  return target;
}

bool has_atomic_update(const ir::Op& scatter, DType dtype) {
  return scatter.primitive()->combiner != nullptr && itemsize(dtype) >= 4;
}

bool is_large_with_one_result(const Shape& operand, const Dims& axes) {
  return ir::product(ir::drop(operand, axes)) == 1 && ir::product(operand) > kMaxTeamRow;
}

}  // namespace weft::lowering
