// A sparse Hessian. sparse_jax.py has the dense one that JAX's users compute.
#include "bench/sparse.h"

namespace bench {
namespace {

using namespace weft;

Array rosenbrock(const Array& x) {
  const Array head = x[slice(-1)], tail = x[slice(1, none)];
  return sum(100 * square(tail - square(head)) + square(1 - head));
}

Call rosenbrock_hessian() {
  const auto entries = [](const Array& x) { return sparse::hessian(rosenbrock)(x).values; };
  return jitted(entries, random::normal(random::key(0), {2000}, f64));
}

}  // namespace

void add_sparse_workloads(std::vector<Workload>& list) {
  list.push_back({"rosenbrock_hessian", rosenbrock_hessian, false, "sparse"});
}

}  // namespace bench
