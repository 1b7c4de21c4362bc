#include "tests/lowering/kernels.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace weft::testing {

using lowering::Builder;
using lowering::Pointer;
using lowering::Value;

void run_kernel(const std::vector<void*>& buffers, const KernelBody& body) {
  Builder builder(lowering::Platform::kCpu);
  builder.function({"entry", lowering::FunctionKind::kEntry, 1}, [&](const auto& function) {
    std::vector<Pointer> pointers;
    for (int i = 0; i < std::ssize(buffers); ++i) {
      pointers.push_back(builder.load_pointer(function.pointers[0], i));
    }
    body(builder, pointers);
    return builder.constant(ir::Scalar::of(0));
  });
  const lowering::MachineCode code = lowering::load_on_host(builder, "entry");
  reinterpret_cast<int (*)(void* const*)>(code.entry)(buffers.data());
}

void map_elements(const ElementRule& rule, const std::vector<DType>& operands, int lanes,
                  std::int64_t count, const std::vector<void*>& buffers) {
  run_kernel(buffers, [&](Builder& builder, std::span<const Pointer> pointers) {
    const auto loop = [&](std::int64_t begin, std::int64_t end, int width) {
      if (begin == end) return;
      builder.for_loop(builder.index(begin), builder.index(end), builder.index(width),
                       [&](Value i) {
                         std::vector<Value> values;
                         for (const DType dtype : operands) {
                           values.push_back(builder.load(pointers[values.size()], i, dtype, width));
                         }
                         builder.store(pointers.back(), i, splat(rule(values), width));
                       });
    };
    loop(0, count - count % lanes, lanes);
    loop(count - count % lanes, count, 1);
  });
}

::testing::AssertionResult assembles(const std::string& ptx, const std::string& chip) {
  const std::string stem = ::testing::TempDir() + "/kernels";
  std::ofstream(stem + ".ptx") << ptx;
  const std::string command = "external/env/ptxas -O0 -arch " + chip + " '" + stem + ".ptx' -o '" +
                              stem + ".cubin' 2>'" + stem + ".log'";
  if (std::system(command.c_str()) == 0) return ::testing::AssertionSuccess();
  std::stringstream log;
  log << std::ifstream(stem + ".log").rdbuf();
  return ::testing::AssertionFailure() << log.str();
}

}  // namespace weft::testing
