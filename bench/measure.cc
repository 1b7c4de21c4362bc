#include "bench/measure.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

namespace bench {
namespace {

constexpr int kLeastCalls = 5;

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Of a large workload's output, only about a million evenly spread elements are compared.
weft::Array saved_part(const Workload& workload, const weft::Array& leaf) {
  if (!workload.is_large) return leaf;
  return leaf.reshape({-1})[weft::slice(weft::none, weft::none, leaf.size() >> 20 | 1)];
}

weft::DType saved_dtype(weft::DType dtype) {
  return dtype == weft::f64 || weft::is_integer(dtype) ? dtype : weft::f32;
}

/// False if the turn will never come.
bool wait_for_turn() {
  std::putchar('\n');
  std::fflush(stdout);
  return std::getchar() != EOF;
}

}  // namespace

Side::Side(std::vector<Workload> workloads, examples::CommandLine& command_line)
    : workloads_(std::move(workloads)) {
  std::vector<std::string> all_names;
  for (const Workload& workload : workloads_) all_names.push_back(workload.name);
  command_line.add_switch("--list", lists_, "Prints a line of JSON about each, and runs none");
  command_line.add("--save", save_folder_, "DIR", "Writes output K to DIR/NAME.K.npy");
  command_line.add("--seconds", seconds_, "How long each workload is repeated for");
  command_line.add_switch("--wait", waits_, "Prints a line, and waits to read one");
  command_line.add_arguments("NAME", names_, all_names, "The workloads to run");
}

std::vector<Workload> Side::chosen() const {
  std::vector<Workload> chosen;
  for (const std::string& name : names_) {
    chosen.push_back(*std::ranges::find(workloads_, name, &Workload::name));
  }
  if (!names_.empty()) return chosen;
  for (const Workload& workload : workloads_) {
    if (!workload.is_large && (lists_ || workload.suite.empty())) chosen.push_back(workload);
  }
  return chosen;
}

void Side::run() const {
  if (waits_ && !wait_for_turn()) return;
  for (const Workload& workload : chosen()) {
    if (lists_) {
      fmt::println(R"({{"name": "{}", "suite": "{}", "topic": "{}"}})", workload.name,
                   workload.suite, workload.topic);
    } else {
      measure(workload);
    }
  }
}

void Side::measure(const Workload& workload) const {
  const Call call = workload.set_up();
  Outcome first = call.run();
  if (!save_folder_.empty()) save(workload, first);
  // Outputs that stayed would count toward the peak memory.
  first.leaves = nullptr;
  std::vector<double> times;
  for (double total = 0; std::ssize(times) < kLeastCalls || total < seconds_;) {
    times.push_back(call.run().seconds);
    total += times.back();
  }
  fmt::println(R"({{"name": "{}", "first_s": {}, "median_s": {}}})", workload.name, first.seconds,
               median(std::move(times)));
  std::fflush(stdout);
}

void Side::save(const Workload& workload, const Outcome& outcome) const {
  std::filesystem::create_directories(save_folder_);
  int k = 0;
  for (const weft::Array& leaf : outcome.leaves()) {
    weft::io::save_npy(fmt::format("{}/{}.{}.npy", save_folder_, workload.name, k++),
                       saved_part(workload, leaf).astype(saved_dtype(leaf.dtype())));
  }
}

}  // namespace bench
