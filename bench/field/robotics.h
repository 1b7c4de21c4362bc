// The workloads of robotics.cc that bench/export also ships as object files.
#pragma once

#include <functional>
#include <vector>

#include <weft/weft.h>

namespace bench::field {

struct Problem {
  std::function<weft::Array(const std::vector<weft::Array>&)> function;
  std::vector<weft::Array> arguments;
};

/// The gradient of a three-link arm's cost in its torques. It takes those and the first state.
Problem arm3_grad(int steps);
Problem arm3_ilqr();
Problem kalman12();

}  // namespace bench::field
