// Small kernels for testing the builder and the code that is written with it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/mlir/target.h"

namespace weft::testing {

using KernelBody = std::function<void(lowering::Builder&, std::span<const lowering::Pointer>)>;
using ElementRule = std::function<lowering::Value(std::span<const lowering::Value>)>;

/// Compiles `body` for the host and runs it once on `buffers`, with subnormals as they are.
void run_kernel(const std::vector<void*>& buffers, const KernelBody& body);

/// Applies `rule` to `count` elements of each operand, `lanes` at a time and then one by one. The
/// last of `buffers` takes the results.
void map_elements(const ElementRule& rule, const std::vector<DType>& operands, int lanes,
                  std::int64_t count, const std::vector<void*>& buffers);

/// Whether NVIDIA's assembler accepts the text.
::testing::AssertionResult assembles(const std::string& ptx, const std::string& chip);

}  // namespace weft::testing
