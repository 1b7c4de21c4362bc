// What the benchmark workloads are made of. jax_bench.py defines them, and these files mirror it.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include <weft/weft.h>

namespace bench {

struct Outcome {
  double seconds;
  std::vector<weft::Array> leaves;
};

/// A function with its arguments.
struct Call {
  std::function<Outcome()> run;
  /// Compiles it for a GPU chip, such as "sm_90".
  std::function<weft::Lowered(const std::string& chip)> lower;
};

struct Workload {
  std::string name;
  /// Makes the inputs, which is not timed.
  Call (*set_up)();
  /// Whether it takes gigabytes, to fill a GPU. Then it runs only if it is named.
  bool is_large = false;
};

/// Overhead, loops and fusion.
std::vector<Workload> kernel_workloads();
std::vector<Workload> model_workloads();

inline std::vector<Workload> all_workloads() {
  std::vector<Workload> workloads = kernel_workloads();
  for (const Workload& workload : model_workloads()) workloads.push_back(workload);
  return workloads;
}

/// That of the workloads which are set up from now on.
inline weft::Precision precision = weft::Precision::kF32;

inline weft::Array normal(int seed, const weft::Shape& shape) {
  return weft::random::normal(weft::random::key(seed), shape);
}

inline weft::Array labels(int seed, int count, int classes) {
  return weft::random::randint(weft::random::key(seed), {count}, 0, classes);
}

/// Times `f(args...)` until its result is ready.
template <class F, class... Args>
Call timed(const F& f, const Args&... args) {
  const auto run = [=] {
    const auto start = std::chrono::steady_clock::now();
    const auto result = weft::block_until_ready(f(args...));
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return Outcome{elapsed.count(), weft::tree_leaves(result)};
  };
  const auto lower = [=](const std::string& chip) {
    return weft::jit([=] { return weft::tree_leaves(f(args...)); }, {.target = chip}).lower();
  };
  return {run, lower};
}

template <class F, class... Args>
Call jitted(F f, const Args&... args) {
  return timed(weft::jit(f, {.precision = precision}), args...);
}

/// The arguments are put on their devices beforehand.
template <class F, class... Args>
Call pmapped(F f, const Args&... args) {
  const auto place = weft::pmap([](const auto& tree) { return tree; });
  return timed(weft::pmap(f, {.axis_name = "i"}), place(args)...);
}

}  // namespace bench
