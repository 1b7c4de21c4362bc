// What the simulator's tests share. Each test runs in a process of its own, because settings are
// read once and faults are sticky.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <cuda.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include "tools/gpu_simulator/counters.h"

#define SIMULATOR_TEST(suite, name)                                 \
  void suite##name();                                               \
  TEST(suite, name) { expect_success(start_process(suite##name)); } \
  void suite##name()

/// Expects the status, and a message that names the rule.
#define EXPECT_REFUSED(call, status, rule) \
  expect_refused([&] { return static_cast<int>(call); }, status, rule, __FILE__, __LINE__)

/// Success is 0 in all three libraries.
#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0) << #call

namespace simulator_test {

/// The process fails if an expectation does, or if there is a refusal that none expected.
pid_t start_process(const std::function<void()>& body);
void expect_success(pid_t process);

/// Returns all that was printed.
std::string expect_refused(const std::function<int()>& call, int status, const std::string& rule,
                           const char* file, int line);

/// The WEFT_SIM_* variables, without that prefix.
using Settings = std::map<std::string, std::string>;
void configure(const Settings& settings);

/// A module with a kernel `k`. Its body finds three parameters in `%a`, `%b` and `%c`, its thread
/// in `%t`, and scratch registers in `%p<8>`, `%h<8>`, `%r<8>` and `%d<8>`. `%ai` and `%bi` point
/// to the thread's 4-byte elements of `%a` and `%b`.
std::string module_with(const std::string& body, const std::string& declarations = "",
                        const std::string& tuning = "");

/// A GPU with a stream. Each method makes its context current.
class Gpu {
 public:
  explicit Gpu(int device = 0);

  const Gpu& use() const;
  CUdeviceptr allocate(std::size_t bytes) const;
  CUresult wait() const { return cuStreamSynchronize(use().stream); }
  CUstream new_stream() const;
  /// An event at the end of the stream.
  CUevent record() const;

  template <class T = int>
  CUdeviceptr upload(const std::vector<T>& values) const {
    const CUdeviceptr address = allocate(values.size() * sizeof(T));
    EXPECT_OK(cuMemcpyHtoDAsync(address, values.data(), values.size() * sizeof(T), stream));
    EXPECT_OK(wait());
    return address;
  }

  template <class T = int>
  std::vector<T> download(CUdeviceptr address, std::size_t count) const {
    std::vector<T> values(count);
    EXPECT_OK(cuMemcpyDtoHAsync(values.data(), address, count * sizeof(T), use().stream));
    EXPECT_OK(wait());
    return values;
  }

  CUfunction load(const std::string& text, const char* name = "k") const;
  CUresult launch(CUfunction kernel, unsigned blocks, unsigned threads,
                  std::vector<std::uint64_t> arguments = {}, unsigned shared_bytes = 0) const;
  /// Launches `module_with(body)` on one block, which must succeed, and waits.
  CUresult run(const std::string& body, unsigned threads,
               const std::vector<std::uint64_t>& arguments = {}) const;

  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

/// 0, 1, 2 and so on, mapped through `f`.
std::vector<int> tabulate(int count, const std::function<int(int)>& f = std::identity{});

inline void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

}  // namespace simulator_test
