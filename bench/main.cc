// Weft's side of the benchmarks.
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/field/topics.h"
#include "bench/gpu_costs.h"
#include "bench/measure.h"
#include "bench/scaling.h"
#include "bench/solvers.h"
#include "bench/sparse.h"
#include "bench/workload.h"
#include "examples/common/command_line.h"

int main(int argc, char** argv) {
  std::vector<bench::Workload> workloads = bench::field::all_workloads();
  for (const bench::Workload& workload : bench::basic_workloads()) workloads.push_back(workload);
  bench::add_sharded_kernels(workloads);
  bench::add_sharded_models(workloads);
  bench::add_solver_workloads(workloads);
  bench::add_sparse_workloads(workloads);

  std::string quantity = "time", precision = "f32";
  examples::CommandLine command_line(
      "Times workloads, by default the basics, and prints a line of JSON for each.");
  bench::Side side(workloads, command_line);
  command_line.add_choice("--precision", precision, {"f32", "tf32"}, "That of a GPU's products");
  command_line.add(
      "--measure", quantity, "WHAT",
      "time, gpu-costs for what the GPU simulator counts, or scaling for how costs grow");
  return command_line.run(argc, argv, [&] {
    if (quantity != "time" && quantity != "gpu-costs" && quantity != "scaling") {
      throw std::invalid_argument("--measure takes time, gpu-costs or scaling, not " + quantity);
    }
    weft::set_cpu_device_count(2);
    if (quantity == "scaling") return bench::print_scaling();
    if (precision == "tf32") bench::precision = weft::Precision::kTf32;
    if (quantity == "time") return side.run();
    bench::print_gpu_costs_header();
    for (const bench::Workload& workload : side.chosen()) bench::print_gpu_costs(workload);
  });
}
