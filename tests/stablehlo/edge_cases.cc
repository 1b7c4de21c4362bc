#include <cmath>
#include <cstdint>
#include <string>

#include "tests/stablehlo/cases.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/dims.h"

namespace weft::testing {
namespace {

using detail::Arrays, detail::bind_one;
using Cases = std::vector<ExportCase>;

constexpr float kNan = NAN, kInf = INFINITY;
constexpr Tolerance kExactly{0, 0}, kIterated{1e-7, 1e-9};

/// Without `expected`, the results are the evaluator's.
ExportCase case_of(const std::string& name, const ArraysFunction& f, const Arrays& inputs,
                   Tolerance tolerance = kExactly, Arrays expected = {}) {
  const ir::Program program = make_ir(f)(inputs);
  if (expected.empty()) expected = evaluate_program(program, inputs);
  return {name,
          program,
          inputs,
          expected,
          std::vector(expected.size(), tolerance),
          tolerance.atol == 0};
}

/// Numbers between -1 and 1 with no pattern.
Array noise(const Shape& shape, DType dtype = f64) {
  std::vector<double> values(ir::product(shape));
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = std::sin(static_cast<double>(i * i + 1));
  return array(values).reshape(shape).astype(dtype);
}

Arrays all_windows(const Arrays& x) {
  Arrays results;
  for (const bool clamp : {true, false}) {
    for (const std::int64_t rows : {1, 2}) {
      const ir::Windows windows{{0}, {rows, 2}, clamp};
      for (const Array& starts : {x[1], x[1][0], x[1][1]}) {
        const Array read = bind_one(ir::kGather(windows), {x[0], starts});
        const Array updates = arange(read.size(), f32).reshape(read.shape()) - 3;
        results.push_back(read);
        for (const auto* scatter : {&ir::kScatterSet, &ir::kScatterAdd, &ir::kScatterMax}) {
          results.push_back(bind_one((*scatter)(windows), {x[0], updates, starts}));
        }
      }
    }
  }
  return results;
}

Arrays colliding_updates(const Arrays& x) {
  const Array z = to_complex(x[0], x[0] + 1), places = array({0, 2, 0});
  return {z.at(places).set(z), z.at(places).add(z), z.at(places).multiply(z)};
}

void add_indices(Cases& cases) {
  cases.push_back(case_of("complex_updates", colliding_updates, {array({1.f, 2.f, 3.f})}));
  const Array starts =
      array(std::vector<std::int64_t>{-1, 4, 2, 2, 3, 5, 127, (1LL << 32) + 1, INT64_MIN});
  for (const DType dtype : {i8, u32, i64, u64}) {
    cases.push_back(case_of("windows_" + std::string(format_as(dtype)), all_windows,
                            {arange(10, f32).reshape({5, 2}), starts.astype(dtype)}));
  }
}

Arrays extremes(const Arrays& x) {
  return {max(x[0], {.axis = 1}),
          min(x[0], {.axis = 1}),
          max(x[0], {.axis = 0}),
          min(x[0]),
          argmax(x[0], {.axis = 1}),
          argmin(x[0], {.axis = 1}),
          cummax(x[0], {.axis = 1}),
          argsort(x[0]),
          argsort(x[0], {.descending = true}),
          sort(x[0]),
          sum(maximum(x[0], 1), {.axis = 1}),
          x[0].at(array({1, 0, 0, 4, 4})).max(x[0]),
          x[0].at(array({1, 0, 0, 4, 4})).min(x[0]),
          x[0].at(4 - arange(5)).max(x[0])};
}

/// XLA takes other ways for long rows.
void add_order(Cases& cases) {
  const Array rows = array({{0.f, -0.f, 0.f, -0.f},
                            {-0.f, 0.f, -0.f, -0.f},
                            {1.f, kNan, kInf, -kNan},
                            {-kInf, -kNan, 2.f, 2.f},
                            {-kInf, -kInf, -kInf, -kInf}});
  cases.push_back(case_of("order", extremes, {rows}));
  cases.push_back(case_of("order_bf16", extremes, {rows.astype(bf16)}));
  cases.push_back(case_of("order_of_long_rows", extremes, {tile(rows, {1, 1500})}));
}

Arrays tempting_algebra(const Arrays& x) {
  const Array &a = x[0], &huge = x[1];
  return {a / 41,
          a / a[1],
          a / huge,
          a + 0,
          0 - a,
          a + 0x1p30f - 0x1p30f,
          a * 0x1p125f * 0x1p-125f,
          a * huge / huge / huge,
          isinf(log(exp(a + 100))),
          isnan(exp(a + 200) * exp(-a - 200)),
          a * 0,
          a - a};
}

Arrays halves(const Arrays& x) {
  const Array row = x[0].reshape({1, -1, 1});
  return {sum(x[0]),
          cumsum(x[0]),
          matmul(x[0], x[0]),
          nn::conv(row, row.reshape({-1, 1, 1})),
          x[0].at(zeros(x[0].shape(), i32)).add(x[0]),
          (x[1] * x[1]).astype(f32),
          x[1] + 2048 - x[2],
          -(x[2] - 2048) + 0};
}

Arrays wrapped_sums(const Arrays& x) {
  return {bind_one(ir::kReduceSum({{1}}), {x[0] - max(x[0], {.axis = 1, .keepdims = true})})};
}

void add_rounding(Cases& cases) {
  cases.push_back(
      case_of("bytes", wrapped_sums, {(arange(4160) % 251).astype(u8).reshape({65, 64})}));
  cases.push_back(case_of("algebra", tempting_algebra,
                          {array({-0.f, 41.f, 82.f, 1.25f, 533.f, 1025.f, kInf}), array(0x1p10f)}));
  cases.push_back(case_of("huge_divisor", [](const Arrays& x) { return Arrays{x[0] / max(x[0])}; },
                          {array({0x1p127f, 0x1p126f})}));
  for (const DType dtype : {f16, bf16}) {
    cases.push_back(case_of("sums_of_" + std::string(format_as(dtype)), halves,
                            {ones({4096}, dtype), noise({8}, dtype), full({8}, 2048, dtype)}));
  }
}

Arrays convolution_with_gradients(const Arrays& x) {
  Arrays results;
  for (const std::int64_t groups : {1, 2, 4}) {
    const ir::Conv conv{x[0].shape(), {3, 2, 4 / groups, 8}, {2, 3}, {4, 0}, {1, 2}, {1, 2},
                        groups};
    const Array kernel = noise(conv.kernel), y = bind_one(ir::kConv(conv), {x[0], kernel});
    results.insert(results.end(), {y, bind_one(ir::kConvInput(conv), {y, kernel}),
                                   bind_one(ir::kConvKernel(conv), {x[0], y})});
  }
  return results;
}

Arrays gradient_by_groups(const Arrays& x) {
  const ir::Conv conv{x[0].shape(), {2, 1, 2}, {1}, {0}, {0}, {1}, 2};
  return {bind_one(ir::kConvKernel(conv), {x[0], x[1]})};
}

Arrays gradient_with_gaps(const Arrays& x) {
  const ir::Conv conv{{1, 3, 1}, x[1].shape(), {2}, {0}, {0}, {1}, 1};
  return {bind_one(ir::kConvInput(conv), {x[0], x[1]})};
}

Arrays transforms(const Arrays& x) {
  const Array z = to_complex(x[0], flip(x[0]));
  return {fft::fft(z, {.axis = 0}),
          fft::ifft2(z),
          fft::rfft(x[0]),
          fft::irfft(z),
          fft::irfft(z, {.n = 13, .axis = 0}),
          fft::irfft(z, {.n = 1})};
}

/// What is free of the signs and the order that a factorisation may choose.
Arrays factorisations(const Arrays& x) {
  const Array &a = x[0], b = a + 6 * eye(6, f64), z = to_complex(a, flip(a));
  const auto [u, s, vt] = linalg::svd(z);
  return {linalg::cholesky(b),
          linalg::solve(a, b),
          linalg::det(z),
          linalg::eigvalsh(z),
          linalg::solve_triangular(b, stack({a, b}), {.trans = true, .unit_diagonal = true}),
          abs(linalg::qr(a).second),
          s,
          abs(u),
          sort(abs(linalg::eigvals(a))),
          linalg::pinv(a),
          linalg::expm(a),
          grad([](const Array& m) { return sum(linalg::cholesky(m)); })(b)};
}

Arrays of_bad_matrices(const Arrays& x) {
  return {linalg::cholesky(x[0]),
          linalg::solve_triangular(x[0], ones({3, 6, 1}, f64), {.lower = true})};
}

void add_linear_algebra(Cases& cases) {
  cases.push_back(
      case_of("convolutions", convolution_with_gradients, {noise({2, 7, 9, 4})}, kIterated));
  cases.push_back(case_of("nan_in_one_group", gradient_by_groups,
                          {ones({1, 3, 2}), array({1.f, 2.f, 3.f, kNan}).reshape({1, 2, 2})}));
  cases.push_back(case_of("nan_beside_a_gap", gradient_with_gaps,
                          {ones({1, 2, 1}, f32), full({1, 1, 1}, kNan, f32)}));
  cases.push_back(case_of("factorisations", factorisations, {noise({6, 6})}, kIterated));
  const Array good = noise({6, 6}) + 6 * eye(6, f64);
  const Array bad = stack({good, good.at({5, 5}).set(0), good.at({2, 4}).set(kNan)});
  for (ExportCase each : {case_of("transforms", transforms, {noise({7, 6})}, kIterated),
                          case_of("bad_matrices", of_bad_matrices, {bad}, kIterated)}) {
    cases.push_back(each);
    each.name += "_expanded";
    each.target = "cpu+no-libraries";
    cases.push_back(each);
  }
}

/// The first power of `base` that reaches 100, if that takes at most 7 steps.
Array power_above_100(const Array& base) {
  return while_loop([](const Array& p) { return p < 100; },
                    [&](const Array& p) { return p * base; }, base, {.max_steps = 7});
}

/// Only the failure ends the outer loop.
Arrays endless(const Arrays& x) {
  const auto test = [](const Array& v) { return v > 0; };
  const auto failing_test = [](const Array& v) { return power_above_100(v) > 0; };
  const auto same = [](const Array& v) { return v; };
  return {cond(
      x[1], [&](const Array& v) { return while_loop(test, power_above_100, v); },
      [&](const Array& v) { return while_loop(failing_test, same, v); }, x[0])};
}

void add_checks(Cases& cases) {
  const auto with_slope = [](const Arrays& x) {
    const auto [y, slope] = value_and_grad(power_above_100)(x[0]);
    return Arrays{y, slope, y.astype(i32), y.astype(u8), y > 0};
  };
  cases.push_back(case_of("bounded_loop", with_slope, {array(2.f)}));
  cases.push_back(
      case_of("loop_past_its_bound", with_slope, {array(1.25f)}, kExactly,
              {array(kNan), array(kNan), array(INT32_MIN), array(255).astype(u8), array(false)}));
  const auto in_integers = [](const Arrays& x) { return Arrays{power_above_100(x[0])}; };
  cases.push_back(case_of("integer_loop", in_integers, {array(3)}, kExactly, {array(243)}));
  cases.push_back(case_of("integer_loop_past_its_bound", in_integers, {array(1)}, kExactly,
                          {array(INT32_MIN)}));
  cases.push_back(
      case_of("failure_in_a_body", endless, {array(1.f), array(true)}, kExactly, {array(kNan)}));
  cases.push_back(
      case_of("failure_in_a_test", endless, {array(1.f), array(false)}, kExactly, {array(kNan)}));
  const auto then_for_ever = [](const Arrays& x) {
    const auto test = [](const Array& v) { return v != 0; };
    return Arrays{while_loop(test, [](const Array& v) { return -v; }, power_above_100(x[0]))};
  };
  cases.push_back(
      case_of("loop_after_a_failure", then_for_ever, {array(1.f)}, kExactly, {array(kNan)}));
  const auto masked = [](const Arrays& x) { return Arrays{x[0] * (x[0] > 2), x[1] * (x[0] > 2)}; };
  cases.push_back(
      case_of("product_with_a_mask", masked, {array({kNan, 1.f, 3.f}), full({2, 3}, kNan, f32)}));
}

Array root_of(const Array& c) {
  return solvers::root([&](const Array& v) { return v * v - c; }, ones({2}, f64)).value;
}

Arrays solutions(const Arrays& x) {
  const Array a = noise({2, 2}) + 3 * eye(2, f64), times = array({0.0, 0.5, 1.0}).astype(f64);
  const auto decay = [&](const Array& rate) {
    return sum(
        solvers::odeint([&](const Array& y, const Array&) { return -rate * y; }, x[0], times));
  };
  return {grad([](const Array& c) { return sum(root_of(c)); })(x[0]), grad(decay)(x[0]),
          solvers::gmres([&](const Array& v) { return matmul(a, v); }, x[0]).value,
          solvers::minimize([&](const Array& v) { return sum(cosh(v - x[0])); }, 2 * x[0]).value};
}

void add_solvers(Cases& cases) {
  const Array c = array({2.0, 3.0}).astype(f64);
  cases.push_back(case_of("solvers", solutions, {c}, {1e-5, 1e-7}));
  cases.push_back(case_of("no_root", [](const Arrays& x) { return Arrays{root_of(x[0])}; }, {-c},
                          kExactly, {full({2}, kNan, f64)}));
}

Arrays draws(const Arrays& x) {
  const Array& key = x[0];
  return {random::bits(key, {5}),
          random::randint(key, {9}, -3, 100),
          random::permutation(key, 20),
          random::categorical(key, noise({6, 4})),
          random::normal(random::fold_in(key, 1), {50}, f64),
          random::truncated_normal(key, 3, 5, {20}, f64),
          random::gamma(key, exp(3 * noise({20}))),
          random::poisson(key, exp(4 * noise({20})))};
}

Array network_loss(const Arrays& x) {
  const Array features = nn::max_pool(nn::gelu(nn::conv(x[0], x[1])), {2, 2});
  const Array logits = nn::layer_norm(features.reshape({2, -1}));
  const auto centred = [](const Array& row) { return row - pmean(row, "rows"); };
  return sum(nn::log_softmax(vmap(centred, {.axis_name = "rows"})(logits)) * noise(logits.shape()));
}

Arrays of_nothing(const Arrays& x) {
  const Array &empty = x[0], &full = x[1], nowhere = zeros({0}, i32);
  return {empty,
          sum(empty, {.axis = 0}),
          prod(empty),
          matmul(transpose(empty), empty),
          concatenate({empty, full, empty}),
          bind_one(ir::kPad({{1, 0}, {1, 0}, {2, 0}}), {empty, full[0][0]}),
          full[nowhere],
          full.at(nowhere).add(empty),
          cumsum(empty),
          argsort(empty)};
}

void add_libraries(Cases& cases) {
  cases.push_back(case_of("draws", draws, {random::key(7)}, kIterated));
  cases.push_back(case_of(
      "network", [](const Arrays& x) { return grad(network_loss)(x); },
      {noise({2, 8, 8, 3}), noise({3, 3, 3, 4})}, kIterated));
  cases.push_back(case_of("nothing", of_nothing, {noise({0, 3}), noise({2, 3})}));
}

}  // namespace

Cases edge_cases() {
  Cases cases;
  for (const auto add : {add_indices, add_order, add_rounding, add_linear_algebra, add_checks,
                         add_solvers, add_libraries}) {
    add(cases);
  }
  return cases;
}

}  // namespace weft::testing
