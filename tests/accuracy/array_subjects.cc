// Functions of a vector of any length. The references are plain loops.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "tests/accuracy/subjects.h"

namespace weft::testing {
namespace {

template <class F>
Duals mapped(Duals x, const F& f) {
  for (Dual& element : x) element = f(element);
  return x;
}

template <class Combine>
Duals running(Duals x, const Combine& combine) {
  std::partial_sum(x.begin(), x.end(), x.begin(), combine);
  return x;
}

Dual total(const Duals& x) { return std::accumulate(x.begin(), x.end(), Dual()); }
Dual average(const Duals& x) { return total(x) / x.size(); }
Dual greater(Dual a, Dual b) { return std::max(a, b); }
Dual lesser(Dual a, Dual b) { return std::min(a, b); }

Dual power_norm(const Duals& x, Real order) {
  return pow(total(mapped(x, [&](Dual v) { return pow(abs(v), order); })), 1 / order);
}

Duals centred(const Duals& x) {
  const Duals offsets = mapped(x, [&](Dual v) { return v - x[0].value; });
  return mapped(offsets, [centre = average(offsets)](Dual v) { return v - centre; });
}

Dual variance(const Duals& x) {
  return average(mapped(centred(x), [](Dual v) { return v * v; }));
}

Duals normalised(const Duals& x) {
  return mapped(centred(x), [size = sqrt(variance(x) + 1e-5L)](Dual v) { return v / size; });
}

Duals with_unit_square(const Duals& x) {
  const Dual squares = average(mapped(x, [](Dual v) { return v * v; }));
  return mapped(x, [size = sqrt(squares + 1e-6L)](Dual v) { return v / size; });
}

/// log(sum(exp(x))) is `greatest + excess`.
struct LogSum {
  explicit LogSum(const Duals& x) {
    const auto top = std::max_element(x.begin(), x.end());
    greatest = *top;
    Dual others;
    for (const Dual& v : x) others = &v == &*top ? others : others + exp(v - greatest);
    excess = log1p(others);
  }

  Dual greatest, excess;
};

Duals log_chances(const Duals& x) {
  return mapped(x, [sum = LogSum(x)](Dual v) { return v - sum.greatest - sum.excess; });
}

/// The first two elements, turned by 100,000 radians.
Duals turned(const Duals& x) {
  const Real cosine = std::cos(1e5L), sine = std::sin(1e5L);
  return {x[0] * cosine - x[1] * sine, x[1] * cosine + x[0] * sine};
}

/// `combine` of each element and the next.
template <class Combine>
Duals of_neighbours(const Duals& x, const Combine& combine) {
  Duals results;
  for (std::size_t i = 0; i + 1 < x.size(); ++i) results.push_back(combine(x[i], x[i + 1]));
  return results;
}

Duals sorted(Duals x) {
  std::stable_sort(x.begin(), x.end());
  return x;
}

Duals sums_by_parity(const Duals& x) {
  Duals sums(2);
  for (std::size_t i = 0; i < x.size(); ++i) sums[i % 2] = sums[i % 2] + x[i];
  return sums;
}

Duals clipped_to_norm(const Duals& x, Real limit) {
  const Dual norm = power_norm(x, 2);
  return norm < limit ? x : mapped(x, [&](Dual v) { return v * limit / norm; });
}

Array column(const Array& x) { return x.reshape({-1, 1}); }
Array as_heads(const Array& x) { return x.reshape({-1, 1, 1}); }
/// One query that gives each key its own element as a score.
Array attend_to(const Array& keys, const Array& values) {
  return nn::attention(ones({1, 1, 1}, keys.dtype()), as_heads(keys), as_heads(values));
}
Array positions(const Array& x) { return arange(x.size(), f64); }
std::pair<Array, Array> two_leaves(const Array& x) { return {x[slice(2)], x[slice(2, none)]}; }

}  // namespace

/// A subject from an expression in the array x, and one in the numbers x.
#define SUBJECT(name, function, reference, ...)                                              \
  ArraySubject {                                                                             \
    name, [](Array x) { return function; }, [](const Duals& x) { return Duals{reference}; }, \
        __VA_ARGS__                                                                          \
  }

std::vector<ArraySubject> array_subjects() {
  using enum Data;
  return {
      SUBJECT("sum", sum(x), total(x), kPositive),
      SUBJECT("mean", mean(x), average(x), kPositive),
      SUBJECT("prod", prod(x), running(x, std::multiplies()).back(), kFactors),
      SUBJECT("max", max(x), running(x, greater).back()),
      SUBJECT("min", min(x), running(x, lesser).back()),
      SUBJECT("var", var(x), variance(x)),
      SUBJECT("stddev", stddev(x), sqrt(variance(x))),
      SUBJECT("var of rows", var(x.reshape({1, -1}), {.axis = 1}), variance(x)),
      SUBJECT("stddev of rows", stddev(x.reshape({1, -1}), {.axis = 1}), sqrt(variance(x))),
      SUBJECT("logsumexp", logsumexp(x), LogSum(x).greatest + LogSum(x).excess),
      SUBJECT("cumsum", cumsum(x), running(x, std::plus()), kPositive),
      SUBJECT("cumprod", cumprod(x), running(x, std::multiplies()), kFactors),
      SUBJECT("cummax", cummax(x), running(x, greater)),
      SUBJECT("cummin", cummin(x), running(x, lesser)),
      SUBJECT("segment_sum", segment_sum(x, arange(x.size()) % 2, 2), sums_by_parity(x), kPositive),
      SUBJECT("sort", sort(x), sorted(x)),
      SUBJECT("top_k", top_k(x, 1).first, running(x, greater).back()),
      SUBJECT("diff", diff(x), of_neighbours(x, [](Dual a, Dual b) { return b - a; })),
      SUBJECT("dot", dot(x, x), pow(power_norm(x, 2), 2)),
      SUBJECT("interp",
              interp(positions(x)[slice(-1)].astype(f32) + 0.25, positions(x).astype(f32), x),
              of_neighbours(x, [](Dual a, Dual b) { return 0.75L * a + 0.25L * b; })),

      SUBJECT("norm", linalg::norm(x), power_norm(x, 2)),
      SUBJECT("norm 1", linalg::norm(x, {.ord = 1}), power_norm(x, 1)),
      SUBJECT("norm 3", linalg::norm(x, {.ord = 3}), power_norm(x, 3)),
      SUBJECT("norm 12", linalg::norm(x, {.ord = 12}), power_norm(x, 12)),
      SUBJECT("norm half", linalg::norm(x, {.ord = 0.5}), power_norm(x, 0.5)),
      SUBJECT("norm minus 2", linalg::norm(x, {.ord = -2}), power_norm(x, -2)),
      SUBJECT("global_norm", optim::global_norm(two_leaves(x)), power_norm(x, 2)),
      SUBJECT("clip_by_global_norm", tree_ravel(optim::clip_by_global_norm(two_leaves(x), 3)).first,
              clipped_to_norm(x, 3)),

      SUBJECT("softmax", nn::softmax(x), mapped(log_chances(x), [](Dual v) { return exp(v); }),
              kAny, 1),
      SUBJECT("log_softmax", nn::log_softmax(x), log_chances(x)),
      SUBJECT("log_softmax of the likeliest", nn::log_softmax(x)[argmax(x)], -LogSum(x).excess),
      SUBJECT("layer_norm", nn::layer_norm(x), normalised(x)),
      SUBJECT("rms_norm", nn::rms_norm(x), with_unit_square(x)),
      SUBJECT("group_norm", nn::group_norm(x.reshape({1, -1, 1}), 1), normalised(x)),
      SUBJECT("batch_norm", nn::batch_norm(column(x), 3, 0, {0, 16 - 1e-5}),
              mapped(x, [](Dual v) { return 0.75L * v; })),
      SUBJECT("batch_norm_training", nn::batch_norm_training(column(x), 1, 0, {0, 1}).first,
              normalised(x)),
      SUBJECT("cross_entropy", nn::cross_entropy(x, 1), -log_chances(x)[1]),
      SUBJECT("cross_entropy of the likeliest", nn::cross_entropy(x, argmax(x)), LogSum(x).excess),
      SUBJECT("attention to keys", attend_to(x, arange(x.size()) == argmax(x)),
              exp(-LogSum(x).excess), kAny, 1),
      SUBJECT("attention to values", attend_to(zeros_like(x), x), average(x), kPositive),
      SUBJECT("rotary", nn::rotary(x[slice(2)].reshape({1, 1, 2}), 100'000), turned(x)),
      SUBJECT("conv_transpose",
              nn::conv_transpose(column(x), full({2, 1, 1}, 0.25, x.dtype()))[slice(1, -1)],
              of_neighbours(x, [](Dual a, Dual b) { return (a + b) / 4; }), kPositive),
      SUBJECT("conv", nn::conv(column(x), full({2, 1, 1}, 0.25, x.dtype())),
              of_neighbours(x, [](Dual a, Dual b) { return (a + b) / 4; }), kPositive),
      SUBJECT("max_pool", nn::max_pool(column(x), {2}), of_neighbours(x, greater)),
      SUBJECT("avg_pool", nn::avg_pool(column(x), {2}),
              of_neighbours(x, [](Dual a, Dual b) { return (a + b) / 2; }), kPositive),
  };
}

}  // namespace weft::testing
