#include "bench/scaling_tenfold.h"

#include <algorithm>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/workload.h"

namespace bench {
namespace {

using namespace weft;

using Leaves = std::vector<Array>;

constexpr double kMaxGrowth = 13;

// Loops.

Call gradient_of_reads(int n) {
  const auto loss = [=](const Array& x) {
    const auto step = [&](const Array& i, const Array& total) { return total + square(x[i]); };
    return fori_loop(0, n, step, array(0.F));
  };
  return jitted(grad(loss), normal(0, {n}));
}

Call gradient_of_windows(int n) {
  const auto loss = [=](const Array& x) {
    const auto step = [&](const Array& i, const Array& total) {
      return total + sum(square(dynamic_slice(x, {i}, {8})));
    };
    return fori_loop(0, n - 7, step, array(0.F));
  };
  return jitted(grad(loss), normal(0, {n}));
}

Array fill_row(const Array& i, const Array& rows) { return rows.at(i).set(rows[i - 1] * 0.999); }

Call gradient_of_filling(int n) {
  const auto loss = [=](const Array& rows) { return sum(fori_loop(1, n, fill_row, rows)[-1]); };
  return jitted(grad(loss), normal(0, {n, 16}));
}

Call masked_updates(int n) {
  const auto step = [=](const Array& i, const Array& rows) {
    return where(i < n - 10, fill_row(i, rows), rows);
  };
  return jitted([=](const Array& rows) { return fori_loop(1, n, step, rows); }, normal(0, {n, 16}));
}

Call updates_after_reads(int n) {
  const auto swap = [=](const Array& i, const Array& rows) {
    const Array front = rows[i], back = rows[n - 1 - i];
    return rows.at(i).set(back).at(n - 1 - i).set(front);
  };
  return jitted([=](const Array& rows) { return fori_loop(0, n / 2, swap, rows); },
                normal(0, {n, 16}));
}

Call mapped_updates(int n) {
  using Carry = std::pair<Array, Array>;
  const auto fill_up_to = [](const Array& rows, const Array& end) {
    const auto step = [](const Carry& c) {
      return Carry{c.first + 1, fill_row(c.first, c.second)};
    };
    return while_loop([&](const Carry& c) { return c.first < end; }, step, Carry{array(1), rows});
  };
  return jitted(vmap(fill_up_to), normal(0, {2, n, 16}), array({n / 2, n}));
}

Call gradient_of_three_steps(int bound) {
  const auto loss = [=](const Array& x) {
    return while_loop([](const Array& y) { return y < 100; }, [](const Array& y) { return y * y; },
                      x, {.max_steps = bound});
  };
  return jitted(grad(loss), array(2.F));
}

// Eager code.

Call eager_gradient_of_rows(int n) {
  const auto loss = [=](const Array& x) {
    Array total = 0.F;
    for (int i = 0; i < n; ++i) total += sum(square(x[i]));
    return total;
  };
  return timed(grad(loss), normal(0, {n, 64}));
}

Call eager_argmax(int n) {
  return timed([](const Array& x) { return argmax(x); }, zeros({n}, u8));
}

Call nested_vectors(int n) {
  using Rows = std::vector<std::vector<float>>;
  const auto rows = std::make_shared<const Rows>(n, std::vector<float>(784, 1));
  return timed([=] { return array(*rows); });
}

// Many leaves.

Call adam_step(int leaves) {
  const auto adam = optim::adam(1e-3);
  const auto step = [=](const Leaves& params, const Leaves& gradients,
                        const optim::State<Leaves>& state) {
    return adam.update(params, optim::clip_by_global_norm(gradients, 1), state);
  };
  const Leaves params(leaves, normal(0, {100}));
  return jitted(step, params, params, adam.init(params));
}

Call loop_over_tree(int leaves) {
  const auto decay = [](const Array& /*i*/, const Leaves& tree) {
    return tree_map([](const Array& leaf) { return 0.9 * leaf; }, tree);
  };
  return jitted([=](const Leaves& tree) { return fori_loop(0, 3, decay, tree); },
                Leaves(leaves, normal(0, {100})));
}

// Measuring.

double first_call(const Call& call) {
  jitted([](const Array& x) { return x + 1; }, array(1)).run();  // Starts the compiler.
  return call.run().seconds;
}

/// The median of as many calls as fit in a third of a second, after the first.
double later_calls(const Call& call) {
  call.run();
  std::vector<double> times;
  for (double total = 0; total < 0.3 && times.size() < 1000; total += times.back()) {
    times.push_back(call.run().seconds);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

struct Row {
  std::string_view what;
  int size;
  Call (*set_up)(int size);
  double (*seconds_of)(const Call&) = later_calls;
};

constexpr Row kRows[] = {
    {"The gradient of a loop that reads `x[i]`, n elements", 10'000, gradient_of_reads},
    {"The gradient of a loop that reads a window, n elements", 10'000, gradient_of_windows},
    {"The gradient of a loop that fills n rows", 1000, gradient_of_filling},
    {"A loop that updates n rows under `where`", 1000, masked_updates},
    {"A loop that reads n rows and swaps them", 1000, updates_after_reads},
    {"A `while_loop` under `vmap` that fills n rows", 1000, mapped_updates},
    {"The gradient through 3 steps with `max_steps` of n", 100'000, gradient_of_three_steps},
    {"The eager gradient of a C++ loop over n rows", 128, eager_gradient_of_rows},
    {"Eager `argmax` of n bytes", 100'000'000, eager_argmax},
    {"`array` of n vectors of 784 floats", 10'000, nested_vectors},
    {"First call of a clipped Adam step on n leaves", 1000, adam_step, first_call},
    {"First call of a loop that carries n leaves", 1000, loop_over_tree, first_call},
};

struct Usage {
  double milliseconds, megabytes;
};

[[noreturn]] void report_to(int pipe_end, const Row& row, int size) {
  try {
    const double seconds = row.seconds_of(row.set_up(size));
    _exit(write(pipe_end, &seconds, sizeof seconds) == sizeof seconds ? 0 : 1);
  } catch (const std::exception& error) {
    fmt::println(stderr, "{}", error.what());
    _exit(1);
  }
}

/// A process has only one peak, so each measurement gets its own.
Usage measure(const Row& row, int size) {
  int ends[2];
  if (pipe(ends) != 0) throw std::runtime_error("cannot make a pipe");
  const pid_t child = fork();
  if (child == 0) report_to(ends[1], row, size);
  close(ends[1]);
  double seconds = 0;
  const bool has_reported = read(ends[0], &seconds, sizeof seconds) == sizeof seconds;
  close(ends[0]);
  rusage usage{};
  if (child < 0 || wait4(child, nullptr, 0, &usage) != child || !has_reported) {
    throw std::runtime_error(fmt::format("cannot measure \"{}\" at n = {}", row.what, size));
  }
  return {1e3 * seconds, static_cast<double>(usage.ru_maxrss) / 1024};
}

std::string growth(double small, double large) {
  return fmt::format("{:.1f}x{}", large / small, large > kMaxGrowth * small ? " TOO STEEP" : "");
}

}  // namespace

void print_tenfold_costs() {
  fmt::println("| Cost | n | ms at n | At 10 n | Growth | Peak MB at n | At 10 n | Growth |");
  fmt::println("|---|--:|--:|--:|--:|--:|--:|--:|");
  for (const Row& row : kRows) {
    std::fflush(stdout);
    const Usage small = measure(row, row.size), large = measure(row, 10 * row.size);
    fmt::println("| {} | {} | {:.4g} | {:.4g} | {} | {:.0f} | {:.0f} | {} |", row.what, row.size,
                 small.milliseconds, large.milliseconds,
                 growth(small.milliseconds, large.milliseconds), small.megabytes, large.megabytes,
                 growth(small.megabytes, large.megabytes));
  }
}

}  // namespace bench
