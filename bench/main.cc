// Weft's side of the benchmarks, with the flags, the timing and the output of timing.py.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "bench/gpu_costs.h"
#include "bench/scaling.h"
#include "bench/workload.h"
#include "examples/common/command_line.h"

namespace bench {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

struct Options {
  std::string save_folder;
  double seconds = 1;
};

/// Of a large workload's output, only about a million evenly spread elements are compared.
weft::Array saved_part(const Workload& workload, const weft::Array& leaf) {
  if (!workload.is_large) return leaf;
  return leaf.reshape({-1})[weft::slice(weft::none, weft::none, leaf.size() >> 20 | 1)];
}

void measure(const Workload& workload, const Options& options) {
  const Call call = workload.set_up();
  const Outcome first = call.run();
  std::vector<double> times;
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(options.seconds);
  while (times.size() < 7 || std::chrono::steady_clock::now() < deadline) {
    times.push_back(call.run().seconds);
  }
  if (!options.save_folder.empty()) {
    for (std::size_t k = 0; k < first.leaves.size(); ++k) {
      weft::io::save_npy(fmt::format("{}/{}.{}.npy", options.save_folder, workload.name, k),
                         saved_part(workload, first.leaves[k]).astype(weft::f32));
    }
  }
  fmt::println(R"({{"name": "{}", "first_s": {}, "median_s": {}}})", workload.name, first.seconds,
               median(std::move(times)));
  std::fflush(stdout);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const std::vector<bench::Workload> workloads = bench::all_workloads();
  std::vector<std::string> all_names, usual_names, names;
  for (const bench::Workload& workload : workloads) {
    all_names.push_back(workload.name);
    if (!workload.is_large) usual_names.push_back(workload.name);
  }

  bench::Options options;
  std::string quantity = "time", precision = "f32";
  examples::CommandLine command_line("Times workloads, and prints a line of JSON for each.");
  command_line.add("--save", options.save_folder, "DIR",
                   "Writes output K as f32 to DIR/NAME.K.npy");
  command_line.add("--seconds", options.seconds, "How long each workload is repeated for");
  command_line.add_choice("--precision", precision, {"f32", "tf32"}, "That of a GPU's products");
  command_line.add(
      "--measure", quantity, "WHAT",
      "time, gpu-costs for what the GPU simulator counts, or scaling for how costs grow");
  command_line.add_arguments("NAME", names, all_names,
                             "The workloads to run (default: all but the large ones)");
  return command_line.run(argc, argv, [&] {
    if (quantity != "time" && quantity != "gpu-costs" && quantity != "scaling") {
      throw std::invalid_argument("--measure takes time, gpu-costs or scaling, not " + quantity);
    }
    weft::set_cpu_device_count(2);
    if (quantity == "scaling") return bench::print_scaling();
    if (quantity == "gpu-costs") bench::print_gpu_costs_header();
    if (precision == "tf32") bench::precision = weft::Precision::kTf32;
    if (!options.save_folder.empty()) std::filesystem::create_directories(options.save_folder);
    for (const std::string& name : names.empty() ? usual_names : names) {
      const bench::Workload& workload = *std::ranges::find(workloads, name, &bench::Workload::name);
      quantity == "time" ? bench::measure(workload, options) : bench::print_gpu_costs(workload);
    }
  });
}
