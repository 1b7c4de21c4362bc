// What the benchmark workloads are made of.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <weft/weft.h>

namespace bench {

struct Outcome {
  double seconds;
  /// A function, so that only the outputs which are saved get converted.
  std::function<std::vector<weft::Array>()> leaves;
};

/// A function with its arguments.
struct Call {
  std::function<Outcome()> run;
  /// Compiles it for a GPU chip, such as "sm_90". A call that keeps a state has none.
  std::function<weft::Lowered(const std::string& chip)> lower = nullptr;
};

struct Workload {
  std::string name;
  /// Makes the inputs, which is not timed.
  std::function<Call()> set_up;
  /// Whether it takes gigabytes, to fill a GPU. Then it runs only if it is named.
  bool is_large = false;
  /// The basics have neither. The topic names the files of the field's peers.
  std::string suite = {}, topic = {};
};

/// Overhead, loops and fusion.
std::vector<Workload> kernel_workloads();
std::vector<Workload> model_workloads();
/// Some of those again, as `jit` over sharded arrays.
void add_sharded_kernels(std::vector<Workload>& list);
void add_sharded_models(std::vector<Workload>& list);

/// The workloads that each measure one mechanism. jax_bench.py defines them.
inline std::vector<Workload> basic_workloads() {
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

inline double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Times `f()` until its result is ready.
template <class F>
Outcome outcome_of(const F& f) {
  const auto start = std::chrono::steady_clock::now();
  auto result = weft::block_until_ready(f());
  const double seconds = seconds_since(start);
  return {seconds, [result = std::move(result)] { return weft::tree_leaves(result); }};
}

template <class F, class... Args>
Call timed(const F& f, const Args&... args) {
  (weft::block_until_ready(args), ...);
  const auto run = [=] { return outcome_of([&] { return f(args...); }); };
  const auto lower = [=](const std::string& chip) {
    return weft::jit([=] { return weft::tree_leaves(f(args...)); }, {.target = chip}).lower();
  };
  return {run, lower};
}

template <class F, class... Args>
Call jitted(F f, const Args&... args) {
  return timed(weft::jit(f, {.precision = precision}), args...);
}

/// For an `f(state, args...)` that gives {outputs, state}. The state is moved in.
template <class F, class State, class... Args>
Call stepped(F f, State state, const Args&... args) {
  weft::block_until_ready(state);
  (weft::block_until_ready(args), ...);
  const auto step = weft::jit(f, {.precision = precision});
  return {[step, state = std::move(state), args...]() mutable {
    return outcome_of([&] {
      auto both = weft::block_until_ready(step(std::move(state), args...));
      state = std::move(both.second);
      return both.first;
    });
  }};
}

/// The arguments are put on their devices beforehand.
template <class F, class... Args>
Call pmapped(F f, const Args&... args) {
  const auto place = weft::pmap([](const auto& tree) { return tree; });
  return timed(weft::pmap(f, {.axis_name = "i"}), place(args)...);
}

/// The devices of `pmapped`, with this way to split an array over them.
inline weft::Sharding on_two_devices(std::vector<weft::Sharding::Split> splits) {
  const std::vector<weft::Device> all = weft::devices();
  return {weft::Mesh({all.at(0), all.at(1)}, {{"i", 2}}), std::move(splits)};
}

/// A workload that `jit` partitions, and the same one written for `pmap`.
inline void add_sharded(std::vector<Workload>& list, const std::string& name,
                        std::function<Call()> automatic, std::function<Call()> by_hand) {
  list.push_back({name, std::move(automatic), false, "sharding"});
  list.push_back({name + "_by_hand", std::move(by_hand), false, "by_hand"});
}

}  // namespace bench
