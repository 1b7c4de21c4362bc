// What the simulator tells a test. On a real GPU, tests that need it are skipped.
#pragma once

#include <string>

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "tools/gpu_simulator/counters.h"
#include "weft/weft.h"

namespace weft::testing {

inline bool is_simulated() { return Device().kind().find("simulated") != std::string::npos; }

#define SKIP_UNLESS_SIMULATED() \
  if (!::weft::testing::is_simulated()) GTEST_SKIP() << "only the simulator can show this"

/// One of the functions of counters.h.
#define SIMULATOR(function) \
  reinterpret_cast<decltype(&function)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #function))

/// What the GPUs do for `work`.
template <class Work>
WeftSimTotals cost_of(const Work& work) {
  SIMULATOR(weft_sim_reset)();
  work();
  return SIMULATOR(weft_sim_totals)();
}

/// Makes calls of CUDA fail while it lives. The text is that of WEFT_SIM_FAIL.
class InjectedFailure {
 public:
  explicit InjectedFailure(const std::string& failures) {
    EXPECT_TRUE(SIMULATOR(weft_sim_inject_failures)(failures.c_str()));
  }
  InjectedFailure(const InjectedFailure&) = delete;
  InjectedFailure& operator=(const InjectedFailure&) = delete;
  ~InjectedFailure() { SIMULATOR(weft_sim_inject_failures)(""); }
};

}  // namespace weft::testing
