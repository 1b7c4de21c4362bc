#include "tests/lowering/kernels.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace weft::testing {

using lowering::Builder;
using lowering::Pointer;
using lowering::Value;

namespace {

CompiledKernel compile_kernel(std::size_t buffer_count, const KernelBody& body) {
  Builder builder(lowering::host_target());
  builder.function({"entry", lowering::FunctionKind::kEntry, 1}, [&](const auto& function) {
    std::vector<Pointer> pointers;
    while (pointers.size() < buffer_count) {
      pointers.push_back(builder.load_pointer(function.pointers[0], std::ssize(pointers)));
    }
    body(builder, pointers);
    return builder.constant(ir::Scalar::of(0));
  });
  return [code = lowering::load_on_host(builder, "entry")](const std::vector<void*>& buffers) {
    reinterpret_cast<int (*)(void* const*)>(code.entry)(buffers.data());
  };
}

::testing::AssertionResult run_ptxas(const std::string& ptx, const std::string& flags) {
  const std::string stem = ::testing::TempDir() + "/kernels";
  std::ofstream(stem + ".ptx") << ptx;
  const std::string command = "external/env/ptxas " + flags + " '" + stem + ".ptx' -o '" + stem +
                              ".cubin' 2>'" + stem + ".log'";
  if (std::system(command.c_str()) == 0) return ::testing::AssertionSuccess();
  std::stringstream log;
  log << std::ifstream(stem + ".log").rdbuf();
  return ::testing::AssertionFailure() << log.str();
}

}  // namespace

void run_kernel(const std::vector<void*>& buffers, const KernelBody& body) {
  compile_kernel(buffers.size(), body)(buffers);
}

CompiledKernel compile_map(const ElementRule& rule, const std::vector<DType>& operands,
                           const std::vector<int>& lane_counts, std::int64_t count) {
  const auto body = [&](Builder& builder, std::span<const Pointer> pointers) {
    std::size_t result = operands.size();
    for (const int lanes : lane_counts) {
      builder.for_loop(builder.index(0), builder.index(count), builder.index(lanes), [&](Value i) {
        std::vector<Value> values;
        for (const DType dtype : operands) {
          values.push_back(builder.load(pointers[values.size()], i, dtype, lanes));
        }
        builder.store(pointers[result++], i, splat(rule(values), lanes));
      });
    }
  };
  return compile_kernel(operands.size() + lane_counts.size(), body);
}

::testing::AssertionResult assembles(const std::string& ptx, const std::string& chip) {
  return run_ptxas(ptx, "-O0 -arch " + chip);
}

::testing::AssertionResult stays_in_registers(const std::string& ptx, const std::string& chip) {
  return run_ptxas(
      ptx, "--warn-on-spills --warn-on-local-memory-usage --warning-as-error -arch " + chip);
}

}  // namespace weft::testing
