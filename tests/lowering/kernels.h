// Small kernels for testing the builder and the code that is written with it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/mlir/machine_code.h"

namespace weft::testing {

using KernelBody = std::function<void(lowering::Builder&, std::span<const lowering::Pointer>)>;
using ElementRule = std::function<lowering::Value(std::span<const lowering::Value>)>;

/// Runs in the caller's floating-point mode, so it keeps subnormals unless they are flushed there.
using CompiledKernel = std::function<void(const std::vector<void*>& buffers)>;

/// Compiles `body` for the host and runs it once.
void run_kernel(const std::vector<void*>& buffers, const KernelBody& body);

/// A kernel that applies `rule` to `count` elements of each operand, once for each of
/// `lane_counts`, which must divide `count`. Its buffers are the operands, and then a result for
/// each lane count.
CompiledKernel compile_map(const ElementRule& rule, const std::vector<DType>& operands,
                           const std::vector<int>& lane_counts, std::int64_t count);

/// Whether NVIDIA's assembler accepts the text.
::testing::AssertionResult assembles(const std::string& ptx, const std::string& chip);
/// Whether it also keeps every value in registers when it optimises, with no local memory.
::testing::AssertionResult stays_in_registers(const std::string& ptx, const std::string& chip);

}  // namespace weft::testing
