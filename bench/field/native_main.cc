// Runs the peers in plain C++ as one side of the benchmarks.
#include <chrono>
#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "bench/field/doubles.h"
#include "bench/field/native.h"
#include "bench/measure.h"

namespace bench {

native::Vector native::normal(int seed, const std::vector<std::int64_t>& shape, double scale) {
  return (scale * doubles::normal(seed, weft::Shape(shape))).to_vector<double>();
}

native::Vector native::uniform(int seed, const std::vector<std::int64_t>& shape) {
  return doubles::uniform(seed, weft::Shape(shape)).to_vector<double>();
}

namespace {

std::vector<weft::Array> arrays_of(const native::Outputs& outputs) {
  std::vector<weft::Array> arrays;
  for (const auto& output : outputs) {
    arrays.push_back(std::visit([](const auto& numbers) { return weft::array(numbers); }, output));
  }
  return arrays;
}

Call timed_native(native::Call call) {
  return {[call = std::move(call)] {
    const auto start = std::chrono::steady_clock::now();
    native::Outputs outputs = call();
    const double seconds = seconds_since(start);
    return Outcome{seconds, [outputs = std::move(outputs)] { return arrays_of(outputs); }};
  }};
}

std::vector<Workload> native_workloads() {
  std::vector<Workload> workloads;
  for (const auto topic :
       {native::robotics_workloads, native::pdes_workloads, native::molecules_workloads,
        native::vision_workloads, native::learning_workloads}) {
    for (const native::Workload& workload : topic()) {
      workloads.push_back({workload.name, [workload] { return timed_native(workload.set_up()); }});
    }
  }
  return workloads;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  examples::CommandLine command_line(
      "Times plain C++, and prints a line of JSON for each workload.");
  bench::Side side(bench::native_workloads(), command_line);
  return command_line.run(argc, argv, [&] { side.run(); });
}
