// Prints a table of exported functions beside `jit`. It also leaves in its folder the rollout that
// beside_casadi.py compares, with its arguments and the time that exporting it took.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include <dlfcn.h>
#include <fmt/format.h>

#include "bench/field/robotics.h"
#include "bench/workload.h"

namespace bench {
namespace {

using namespace weft;
using field::Problem;
using Words = std::istream_iterator<std::string>;
using Work = std::function<void()>;

double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return seconds_since(start);
}

double seconds_to_export(const std::string& name, const Problem& problem) {
  block_until_ready(problem.arguments);
  return seconds_of([&] { aot::save(name, problem.function, std::tuple{problem.arguments}); });
}

std::int64_t workspace_bytes(const std::string& name) {
  std::ifstream header(name + ".h");
  const auto is_the_macro = [](const std::string& word) { return word.ends_with("_BYTES"); };
  if (std::find_if(Words(header), Words(), is_the_macro) == Words())
    throw std::runtime_error(name + ".h states no workspace");
  return *std::istream_iterator<std::int64_t>(header);
}

/// An exported function of up to three arguments, loaded into this process.
class Loaded {
 public:
  Loaded(const std::string& name, const std::vector<Array>& arguments, const ir::Type& result)
      : type_(result) {
    const std::string link = fmt::format("cc -shared -nostdlib {0}.o -o {0}.so", name);
    if (std::system(link.c_str()) != 0) throw std::runtime_error("cannot run " + link);
    void* library = dlopen(("./" + name + ".so").c_str(), RTLD_NOW);
    function_ = reinterpret_cast<Function*>(dlsym(library, name.c_str()));
    for (const Array& argument : arguments) {
      const std::int64_t bytes = argument.type().bytes();
      std::memcpy(add_buffer(bytes), detail::host_data(argument).get(), bytes);
    }
    result_ = add_buffer(result.bytes());
    add_buffer(workspace_bytes(name));
  }

  void operator()() {
    const auto at = [&](std::size_t i) {
      return i < buffers_.size() ? buffers_[i].data() : nullptr;
    };
    if (function_(at(0), at(1), at(2), at(3), at(4)) != 0)
      throw std::runtime_error("an exported function has failed");
  }

  Array result() const { return detail::copy_from_host(type_, result_); }

 private:
  /// A function ignores the pointers that follow its own.
  using Function = int(void*, void*, void*, void*, void*);
  struct alignas(64) CacheLine {
    char bytes[64];
  };

  void* add_buffer(std::int64_t bytes) { return buffers_.emplace_back(bytes / 64 + 1).data(); }

  ir::Type type_;
  Function* function_;
  std::vector<std::vector<CacheLine>> buffers_;
  void* result_;
};

/// The two take turns, so that a slow spell of the machine meets both.
std::pair<double, double> median_seconds(const Work& first, const Work& second) {
  constexpr int kTurns = 15, kCallsInTurn = 20;
  std::vector<double> times[2];
  for (int call = 0; call < 2 * kTurns * kCallsInTurn; ++call) {
    const int side = call / kCallsInTurn % 2;
    times[side].push_back(seconds_of(side == 0 ? first : second));
  }
  for (std::vector<double>& list : times) std::ranges::sort(list);
  return {times[0][times[0].size() / 2], times[1][times[1].size() / 2]};
}

void print_row(const std::string& name, const Problem& problem) {
  const double export_seconds = seconds_to_export(name, problem);
  const auto compiled = jit(problem.function);
  const Array expected = compiled(problem.arguments);
  Loaded exported(name, problem.arguments, expected.type());
  const auto [alone, jitted] =
      median_seconds(std::ref(exported), [&] { block_until_ready(compiled(problem.arguments)); });
  if (!(max(abs(exported.result() - expected)) <= 1e-5 * max(abs(expected))).item<bool>())
    throw std::runtime_error(name + " differs from jit");
  fmt::println("| `{}` | {:.1f} | {:.1f} | {:.0f} | {:.1f} | {:.1f} | {:.2f} |", name,
               static_cast<double>(std::filesystem::file_size(name + ".o")) / 1e3,
               static_cast<double>(workspace_bytes(name)) / 1e3, 1e3 * export_seconds, 1e6 * alone,
               1e6 * jitted, alone / jitted);
}

/// For a lone product of this size in f32, `jit` calls the library.
Problem product(DType dtype) {
  return {[](const std::vector<Array>& x) { return matmul(x[0], x[1]); },
          {normal(0, {512, 512}).astype(dtype), normal(1, {512, 512}).astype(dtype)}};
}

void save_rollout() {
  const Problem rollout = field::arm3_grad(1000);
  io::save_npy("seconds.npy", array(seconds_to_export("rollout", rollout), f64));
  io::save_npy("workspace_bytes.npy", array(workspace_bytes("rollout"), i64));
  io::save_npy("torques.npy", rollout.arguments[0]);
  io::save_npy("start.npy", rollout.arguments[1]);
}

}  // namespace
}  // namespace bench

int main() try {
  using namespace bench;
  save_rollout();
  fmt::println(
      "| Function | Object, kB | Workspace, kB | Export, ms | Exported, µs | `jit`, µs | Ratio |\n"
      "|---|--:|--:|--:|--:|--:|--:|");
  print_row("arm3_grad", field::arm3_grad(200));
  print_row("ilqr", field::arm3_ilqr());
  print_row("kalman12", field::kalman12());
  print_row("product_f32", product(weft::f32));
  print_row("product_f64", product(weft::f64));
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
