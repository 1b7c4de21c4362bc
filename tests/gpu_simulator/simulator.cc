#include "tests/gpu_simulator/simulator.h"

#include <cstdio>
#include <cstdlib>

#include <sys/wait.h>
#include <unistd.h>

namespace simulator_test {
namespace {

std::uint64_t refusals_expected = 0;

}  // namespace

pid_t start_process(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t process = fork();
  if (process != 0) return process;
  alarm(200);
  body();
  EXPECT_EQ(weft_sim_refusals(), refusals_expected);
  std::exit(testing::Test::HasFailure() ? 1 : 0);
}

void expect_success(pid_t process) {
  int status = -1;
  waitpid(process, &status, 0);
  EXPECT_EQ(status, 0);
}

std::string expect_refused(const std::function<int()>& call, int status, const std::string& rule,
                           const char* file, int line) {
  const testing::ScopedTrace trace(file, line, rule);
  const std::uint64_t before = weft_sim_refusals();
  testing::internal::CaptureStderr();
  const int result = call();
  std::string printed = testing::internal::GetCapturedStderr();
  refusals_expected += weft_sim_refusals() - before;
  EXPECT_EQ(result, status) << printed;
  EXPECT_THAT(printed, testing::StartsWith("gpu simulator: [" + rule + "]"));
  return printed;
}

void configure(const Settings& settings) {
  for (const auto& [name, value] : settings) setenv(("WEFT_SIM_" + name).c_str(), value.c_str(), 1);
}

std::string module_with(const std::string& body, const std::string& declarations,
                        const std::string& tuning) {
  return ".version 7.8\n.target sm_80\n.address_size 64\n" + declarations +
         "\n.visible .entry k(.param .u64 pa, .param .u64 pb, .param .u64 pc) " + tuning + R"( {
    .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<8>, %t; .reg .b64 %d<8>, %a, %b, %c, %ai, %bi;
    ld.param.b64 %a, [pa]; ld.param.b64 %b, [pb]; ld.param.b64 %c, [pc];
    mov.u32 %t, %tid.x;
    mad.wide.u32 %ai, %t, 4, %a; mad.wide.u32 %bi, %t, 4, %b;
)" + body +
         "\nret;\n}\n";
}

Gpu::Gpu(int device) {
  EXPECT_OK(cuInit(0));
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context, device));
  stream = new_stream();
}

const Gpu& Gpu::use() const {
  EXPECT_OK(cuCtxSetCurrent(context));
  return *this;
}

CUdeviceptr Gpu::allocate(std::size_t bytes) const {
  use();
  CUdeviceptr address = 0;
  EXPECT_OK(cuMemAlloc(&address, bytes));
  return address;
}

CUstream Gpu::new_stream() const {
  use();
  CUstream created = nullptr;
  EXPECT_OK(cuStreamCreate(&created, CU_STREAM_NON_BLOCKING));
  return created;
}

CUevent Gpu::record() const {
  use();
  CUevent event = nullptr;
  EXPECT_OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  EXPECT_OK(cuEventRecord(event, stream));
  return event;
}

CUfunction Gpu::load(const std::string& text, const char* name) const {
  use();
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  EXPECT_OK(cuModuleLoadData(&module, text.c_str()));
  EXPECT_OK(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

CUresult Gpu::launch(CUfunction kernel, unsigned blocks, unsigned threads,
                     std::vector<std::uint64_t> arguments, unsigned shared_bytes) const {
  arguments.resize(3);
  void* parameters[] = {&arguments[0], &arguments[1], &arguments[2]};
  return cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, shared_bytes, use().stream, parameters,
                        nullptr);
}

CUresult Gpu::run(const std::string& body, unsigned threads,
                  const std::vector<std::uint64_t>& arguments) const {
  EXPECT_OK(launch(load(module_with(body)), 1, threads, arguments));
  return wait();
}

std::vector<int> tabulate(int count, const std::function<int(int)>& f) {
  std::vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = f(i);
  return values;
}

}  // namespace simulator_test
