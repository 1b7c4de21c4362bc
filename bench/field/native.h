// The field's peers in plain C++, on one thread. They have a compiler of their own and see nothing
// of Weft: native_main.cc makes their inputs, times them and saves their outputs.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

namespace bench::native {

using Vector = std::vector<double>;
using Outputs = std::vector<std::variant<Vector, std::vector<int>>>;
using Call = std::function<Outputs()>;

struct Workload {
  std::string name;
  /// Makes the inputs, which is not timed.
  Call (*set_up)();
};

std::vector<Workload> robotics_workloads();
std::vector<Workload> pdes_workloads();
std::vector<Workload> molecules_workloads();
std::vector<Workload> vision_workloads();
std::vector<Workload> learning_workloads();

/// The numbers that the other sides draw from the same seed, in row-major order.
Vector normal(int seed, const std::vector<std::int64_t>& shape, double scale = 1);
Vector uniform(int seed, const std::vector<std::int64_t>& shape);

/// For an `f()` that gives a flat vector, or a tuple of them.
template <class F>
Call call_of(F f) {
  return [f = std::move(f)]() mutable {
    Outputs outputs;
    std::apply([&](auto... parts) { (outputs.emplace_back(std::move(parts)), ...); },
               std::tuple{f()});
    return outputs;
  };
}

}  // namespace bench::native
