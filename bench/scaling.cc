#include "bench/scaling.h"

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <string_view>

#include <fmt/format.h>
#include <unistd.h>

#include "bench/scaling_tenfold.h"
#include "bench/workload.h"

namespace bench {
namespace {

using namespace weft;

using Cost = std::function<double(int size)>;

void print_row(std::string_view what, int small, int large, const Cost& cost) {
  const double at_small = cost(small), at_large = cost(large);
  fmt::println("| {} | {} | {} | {:.3g} | {:.3g} | {:.2f}x |", what, small, large, at_small,
               at_large, at_large / at_small);
  std::fflush(stdout);
}

double median_milliseconds(const Call& call) {
  std::vector<double> times(9);
  for (double& time : times) time = call.run().seconds;
  std::ranges::sort(times);
  return 1e3 * times[times.size() / 2];
}

double resident_megabytes() {
  double all_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

/// Four operations at a time. The constants differ, so that no two kernels are the same.
auto chain(int operations) {
  return [=](Array x) {
    for (int i = 0; i < operations / 4; ++i) x = tanh(x * (1 + 1e-4 * i) + 0.1) - x;
    return sum(x);
  };
}

void print_compile_times() {
  const Array x = normal(0, {64});
  jitted(chain(8), x).run();  // Starts the compiler.
  print_row("First call of a chain of n operations, s", 2000, 20'000,
            [&](int n) { return jitted(chain(n), x).run().seconds; });
  print_row("First call of its gradient, s", 2000, 20'000,
            [&](int n) { return jitted(grad(chain(n)), x).run().seconds; });
}

/// The gradient of 10 steps of periodic heat, with the rows of the plate split over the devices.
void print_sharding_costs() {
  const auto loss = [](Array u) {
    const auto step = [](const Array&, const Array& v) {
      const auto both_ways = [&](int axis) {
        return roll(v, 1, {.axis = axis}) + roll(v, -1, {.axis = axis});
      };
      return v + 0.2 * tanh(both_ways(0) + both_ways(1) - 4 * v);
    };
    return sum(square(fori_loop(0, 10, step, u)));
  };
  const auto lowered = [&](int count) {
    set_cpu_device_count(count);
    const Sharding rows(Mesh(devices("cpu"), {{"x", count}}), {"x"});
    const Array plate = device_put(zeros({2050, 512}), rows);
    const auto start = std::chrono::steady_clock::now();
    const std::string report = jit(grad(loss)).lower(plate).report();
    constexpr std::string_view kLabel = "planned bytes: ";
    return std::pair(seconds_since(start),
                     std::stod(report.substr(report.find(kLabel) + kLabel.size())));
  };
  print_row("Compiling a stencil's gradient for n devices, s", 4, 64, [&](int n) {
    return std::min({lowered(n).first, lowered(n).first, lowered(n).first});
  });
  print_row("Its planned MB on each device", 4, 64,
            [&](int n) { return lowered(n).second / (1 << 20); });
}

void print_memory_over_calls() {
  const Array x = normal(0, {2, 1000});
  const auto loss = [](const Array& v) { return sum(sin(v) * v); };
  const Call calls[] = {jitted(grad(loss), x), timed(grad(loss), x[0][slice(0, 8)]),
                        pmapped([](const Array& v) { return psum(v, "i"); }, x)};
  int done = 0;
  print_row("Resident MB after n calls each of `jit`, eager `grad` and `pmap`", 1000, 100'000,
            [&](int n) {
              for (; done < n; ++done) {
                for (const Call& call : calls) call.run();
              }
              return resident_megabytes();
            });
}

Call row_updates(int rows) {
  const auto update = [](const Array& i, const Array& carry) {
    return carry.at(i % 1000).add(carry[(i + 1) % 1000]);
  };
  return jitted([=](const Array& x) { return fori_loop(0, 1'000'000, update, x); },
                zeros({rows, 64}));
}

Call softmax(int rows) {
  return jitted([](const Array& x) { return nn::softmax(x); }, normal(0, {rows, 1024}));
}

Call layer_norm_gradient(int rows) {
  const auto loss = [](const Array& x, const Array& gain) {
    return sum(square(nn::layer_norm(x) * gain));
  };
  return jitted(grad<0, 1>(loss), normal(0, {rows, 1024}), normal(1, {1024}));
}

Call loop_gradient(int steps) {
  const auto step = [](const Array&, const Array& y) { return y + 1e-6 * sin(y); };
  return jitted(grad([=](const Array& x) { return fori_loop(0, steps, step, x); }), array(1.F));
}

void print_run_times() {
  const auto print = [](std::string_view what, int size, Call (*make)(int)) {
    print_row(what, size, 10 * size, [&](int n) { return median_milliseconds(make(n)); });
  };
  print("A million updates of one row in a carry of n rows, ms", 1000, row_updates);
  print("Softmax of n rows of 1,024, ms", 8192, softmax);
  print("The gradient of a layer norm over n rows of 1,024, ms", 8192, layer_norm_gradient);
  print("The gradient through n steps of a loop, ms", 100'000, loop_gradient);
}

}  // namespace

void print_scaling() {
  print_tenfold_costs();
  fmt::println("\n| Cost | Small n | Large n | At the small | At the large | Growth |");
  fmt::println("|---|--:|--:|--:|--:|--:|");
  print_memory_over_calls();
  print_compile_times();
  print_run_times();
  print_sharding_costs();
}

}  // namespace bench
