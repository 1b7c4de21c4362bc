// Each primitive's rules against their definitions: derivatives against finite differences, and
// vmap against a loop. Also, that no primitive lacks a rule.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/lowering/codegen/elementwise.h"
#include "weft/transforms/rules/tables.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using detail::Arrays;
using ir::Family;

struct Case {
  ir::Op op;
  Arrays operands;
};

/// Distinct f64 numbers between `low` and `high`, in no order, and other ones at each call.
Array reals(const Shape& shape, double low = -0.9, double high = 0.9) {
  static double phase = 0;
  std::vector<double> elements(ir::Type{f64, shape}.size());
  for (double& element : elements) {
    phase = std::fmod(phase + 0.6180339887498949, 1.0);
    element = low + (high - low) * phase;
  }
  return array(elements, shape);
}

Array integers(const Shape& shape, int low, int high, DType dtype = i32) {
  return floor(reals(shape, low, high + 1)).astype(dtype);
}

void add_elementwise_cases(std::vector<Case>& cases) {
  using namespace ir;
  for (const ir::Primitive* f :
       {&kFloor, &kCeil,  &kRound, &kTrunc, &kExp,  &kExp2,   &kExpm1, &kLog1p, &kLogistic,
        &kSin,   &kCos,   &kTan,   &kAsin,  &kAcos, &kAtan,   &kSinh,  &kCosh,  &kTanh,
        &kAsinh, &kAtanh, &kErf,   &kErfc,  &kNeg,  &kErfinv, &kAbs,   &kSign}) {
    cases.push_back({*f, {reals({5})}});
  }
  for (const Op& f : {Op(kSqrt), Op(kCbrt), Op(kLog), Op(kLog2), Op(kLog10), Op(kAcosh),
                      Op(kLgamma), kPolygamma({0}), kPolygamma({1})}) {
    cases.push_back({f, {reals({5}, 1.2, 6)}});
  }
  cases.push_back({kCbrt, {reals({3}, -4, -1)}});
  for (const ir::Primitive* f : {&kPow, &kAtan2, &kHypot, &kAdd, &kSub, &kMul, &kDiv, &kRem, &kMax,
                                 &kMin, &kEqual, &kNotEqual, &kLess, &kLessEqual}) {
    cases.push_back({*f, {reals({2, 1}, 0.5, 4), reals({3}, 0.5, 4)}});
    cases.push_back({*f, {reals({}, 0.5, 4), reals({1, 2}, -4, -0.5)}});
  }
  for (const ir::Primitive* f : {&kAnd, &kOr, &kXor, &kShiftLeft, &kShiftRight}) {
    cases.push_back({*f, {integers({2, 1}, -9, 9), integers({3}, 0, 5)}});
  }
  const auto words = [](const Shape& shape) { return integers(shape, 0, 99, u32); };
  cases.insert(cases.end(), {
                                {kNot, {integers({3}, -9, 9)}},
                                {kSelect, {reals({2, 3}) > 0, reals({3}), reals({})}},
                                {kSelect, {reals({}) > 0, reals({2, 1}), reals({3})}},
                                {kThreefry, {words({}), words({}), words({3}), words({3})}},
                                {kStopGradient, {integers({3}, 0, 9)}},
                                {kConvert({f64}), {reals({3})}},
                                {kConvert({i32}), {reals({3}, -5, 5)}},
                                {kBitcast({u64}), {reals({3})}},
                            });
}

void add_complex_cases(std::vector<Case>& cases) {
  using namespace ir;
  const auto complexes = [](const Shape& shape) {
    const Array real_part = reals(shape);
    return to_complex(real_part, reals(shape, 0.2, 0.7) * sign(reals(shape)));
  };
  for (const ir::Primitive* f :
       {&kReal, &kImag,  &kNeg,   &kSqrt, &kExp,   &kExp2,  &kExpm1, &kLog,
        &kLog2, &kLog10, &kLog1p, &kSin,  &kCos,   &kTan,   &kAsin,  &kAcos,
        &kAtan, &kSinh,  &kCosh,  &kTanh, &kAsinh, &kAcosh, &kAtanh}) {
    cases.push_back({*f, {complexes({4})}});
  }
  for (const ir::Primitive* f : {&kAdd, &kSub, &kMul, &kDiv, &kPow}) {
    cases.push_back({*f, {complexes({2, 1}), complexes({3}) + 1}});
  }
  cases.insert(cases.end(), {
                                {kToComplex, {reals({2, 1}), reals({3})}},
                                {kConvert({c128}), {reals({3})}},
                                {kReduceProd({{0}}), {complexes({3, 2})}},
                                {kCumProd({0}), {complexes({5})}},
                                {kDot({{0, 1}, {1}, {0}}), {complexes({2, 3}), complexes({3})}},
                            });
}

void add_shape_and_reduce_cases(std::vector<Case>& cases) {
  using namespace ir;
  cases.insert(cases.end(), {
                                {kReshape({{3, 2}}), {reals({2, 3})}},
                                {kBroadcast({{2, 3, 4}}), {reals({3, 1})}},
                                {kBroadcast({{1, 0, 3}}), {reals({3})}},
                                {kTranspose({{1, 2, 0}}), {reals({2, 3, 4})}},
                                {kSlice({{1, 6}, {2, -3}, {2, 2}}), {reals({5, 8})}},
                                {kSlice({{2, 0}, {-7, 1}, {1, 2}}), {reals({4, 2})}},
                                {kSlice({{0}, {1}, {0}}), {reals({4})}},
                                {kPad({{1, 0}, {2, 1}, {0, 2}}), {reals({2, 3}), reals({})}},
                                {kPad({{1}, {2}, {3}}), {reals({0}), reals({})}},
                                {kConcatenate({1}), {reals({2, 1}), reals({2, 3}), reals({2, 0})}},
                                {kArgsort({.descending = true}), {reals({2, 4})}},
                            });
  const Array with_zeros = array({{2., 0., 3., 1.5, 4.}, {0., 0., 5., 2., 1.}});
  for (const auto* reduce : {&kReduceSum, &kReduceProd, &kReduceMax, &kReduceMin}) {
    for (const Dims& axes : {Dims{0}, Dims{2}, Dims{0, 2}, Dims{0, 1, 2}}) {
      cases.push_back({(*reduce)({axes}), {reals({2, 3, 2}, 0.5, 1.5)}});
    }
  }
  cases.push_back({kReduceProd({{1}}), {with_zeros}});
  cases.push_back({kReduceProd({{1}}), {reals({2, 0})}});
  cases.push_back({kCumProd({1}), {with_zeros}});
  for (const auto* total : {&kCumSum, &kCumProd, &kCumMax, &kCumMin}) {
    for (const int length : {0, 1, 2, 6, 7}) {
      cases.push_back({(*total)({1}), {reals({2, length})}});
      cases.push_back({(*total)({0, true}), {reals({length, 2})}});
    }
  }
}

void add_index_cases(std::vector<Case>& cases) {
  using namespace ir;
  for (const bool clamp : {false, true}) {
    // The rows repeat and stick out, and the patches overlap.
    const Windows rows{{0}, {1, 3}, clamp}, patches{{1, 0}, {2, 2}, clamp}, one{{1}, {4, 2}, clamp};
    const Array row = array({3, -1, 0, 3, 9}), left = array({{0}, {1}}), top = array({1, 2, 3});
    const Array start = array(1);
    cases.push_back({kGather(rows), {reals({4, 3}), row}});
    cases.push_back({kGather(patches), {reals({4, 3}), left, top}});
    cases.push_back({kGather(one), {reals({4, 3}), start}});
    for (const auto* update : {&kScatterSet, &kScatterAdd, &kScatterMax, &kScatterMin}) {
      cases.push_back({(*update)(rows), {reals({4, 3}), reals({5, 1, 3}), row}});
      cases.push_back({(*update)(patches), {reals({4, 3}), reals({2, 3, 2, 2}), left, top}});
      cases.push_back({(*update)(one), {reals({4, 3}), reals({4, 2}), start}});
    }
    cases.push_back({kScatterMul(rows), {reals({4, 3}), reals({3, 1, 3}), array({2, 7, 0})}});
  }
}

void add_product_cases(std::vector<Case>& cases) {
  using namespace ir;
  cases.insert(cases.end(),
               {
                   {kDot({{0, 1}, {1, 2}, {0, 2}}), {reals({2, 3}), reals({3, 4})}},
                   {kDot({{0}, {0}, {}}), {reals({3}), reals({3})}},
                   {kDot({{0}, {1}, {1, 0}}), {reals({2}), reals({3})}},
                   {kDot({{1, 0, 2}, {2, 3, 0}, {3, 1, 0}}), {reals({2, 3, 2}), reals({2, 4, 3})}},
               });
  for (const Conv& conv : {Conv{{2, 6, 2}, {3, 2, 3}, {2}, {1}, {0}, {1}, 1},
                           Conv{{2, 4, 5, 4}, {2, 2, 2, 6}, {1, 2}, {0, 2}, {1, 1}, {2, 1}, 2}}) {
    cases.push_back({kConv(conv), {reals(conv.input), reals(conv.kernel)}});
    cases.push_back({kConvInput(conv), {reals(conv.output()), reals(conv.kernel)}});
    cases.push_back({kConvKernel(conv), {reals(conv.input), reals(conv.output())}});
  }
}

const std::vector<Case>& all_cases() {
  static const std::vector<Case> kCases = [] {
    std::vector<Case> cases;
    add_elementwise_cases(cases);
    add_shape_and_reduce_cases(cases);
    add_index_cases(cases);
    add_product_cases(cases);
    add_complex_cases(cases);
    return cases;
  }();
  return kCases;
}

std::string describe(const Case& test) {
  ir::ProgramBuilder builder;
  std::vector<ir::Var> inputs;
  for (const Array& x : test.operands) inputs.push_back(builder.add_input(x.type()));
  std::vector<ir::Var> outputs = builder.add(test.op, inputs, {});
  return format_as(std::move(builder).build(std::move(outputs)));
}

/// Checks the derivatives in the operands whose bits are set, while the others have no tangent.
void check_derivatives(const Case& test, unsigned chosen) {
  const auto is_chosen = [&](std::size_t i) { return (chosen >> i & 1) != 0; };
  for (std::size_t i = 0; i < test.operands.size(); ++i) {
    if (is_chosen(i) && !is_inexact(test.operands[i].dtype())) return;
  }
  // The sine makes the cotangents depend on the operands, so second derivatives meet the
  // transposes.
  const auto f = [&](Arrays x) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      if (!is_chosen(i)) x[i] = test.operands[i];
    }
    const Array y = detail::bind_one(test.op, x);
    return is_float(y.dtype()) ? y + sin(y) : y;
  };
  EXPECT_NO_THROW(check_grads(f, test.operands, {.order = 2})) << "for the operands " << chosen;
}

/// Another value for each row. Rotating keeps it in the op's domain.
Array batch_of(const Array& x, int size) {
  Arrays rows;
  for (int row = 0; row <= size; ++row) {
    const Array rotated = roll(x, row);
    rows.push_back(is_inexact(x.dtype()) ? rotated * (1 + 0.01 * row)
                   : x.dtype() == bool_  ? rotated ^ (row == 1)
                                         : rotated + row);
  }
  return stack(rows)[slice(size)];
}

void check_batching(const Case& test, unsigned mapped, int size) {
  Arrays batches;
  for (const Array& x : test.operands) batches.push_back(batch_of(x, size));
  const auto f = [&](Arrays x) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      if ((mapped >> i & 1) == 0) x[i] = test.operands[i];
    }
    return detail::bind_one(test.op, x);
  };
  const Array actual = vmap(f)(batches);
  EXPECT_EQ(actual.shape(0), size);
  for (int row = 0; row < size; ++row) {
    const Array expected = f(tree_map([&](const Array& x) { return x[row]; }, batches));
    EXPECT_TRUE(is_close(actual[row], expected, {1e-12, 1e-12})) << "for the operands " << mapped;
  }
}

TEST(Rules, DerivativesAgreeWithFiniteDifferencesToSecondOrder) {
  for (const Case& test : all_cases()) {
    SCOPED_TRACE(describe(test));
    for (unsigned chosen = 1; chosen < 1U << test.operands.size(); ++chosen) {
      check_derivatives(test, chosen);
    }
  }
}

TEST(Rules, VmapAgreesWithALoop) {
  for (const Case& test : all_cases()) {
    SCOPED_TRACE(describe(test));
    for (unsigned mapped = 1; mapped < 1U << test.operands.size(); ++mapped) {
      for (const int size : {0, 1, 3}) check_batching(test, mapped, size);
    }
  }
}

TEST(Rules, TangentsKeepEveryFloatDtype) {
  for (const Case& test : all_cases()) {
    if (test.op.is(ir::kBitcast) || test.op.is(ir::kToComplex) ||
        !is_float(test.operands.back().dtype()))
      continue;
    SCOPED_TRACE(describe(test));
    const auto f = [&](const Arrays& x) { return detail::bind_one(test.op, x); };
    for (const DType dtype : {f16, bf16, f32}) {
      const Arrays x = tree_map(
          [&](const Array& leaf) { return is_float(leaf.dtype()) ? leaf.astype(dtype) : leaf; },
          test.operands);
      const auto [y, pullback] = vjp(f, x);
      EXPECT_EQ(pullback(y).back().type(), x.back().type());
    }
  }
}

bool is_among(const ir::Primitive& primitive, const std::set<std::string>& names) {
  return names.contains(primitive.name());
}

/// With no operand, there is no tangent and no batch to meet.
const std::set<std::string> kWithoutOperands = {"constant", "unwritten", "iota", "array"};

TEST(Registry, TheCasesAboveCoverEveryArrayPrimitive) {
  for (const ir::Primitive* primitive : ir::all_primitives()) {
    if ((*primitive)->family >= Family::kHost || is_among(*primitive, kWithoutOperands)) continue;
    EXPECT_TRUE(
        std::ranges::any_of(all_cases(), [&](const Case& test) { return test.op.is(*primitive); }))
        << primitive->name() << " has no case";
  }
}

TEST(Registry, EveryPrimitiveHasItsRules) {
  // The other linear primitives are the whole families below.
  const std::set<std::string> linear = {"neg",         "add",
                                        "sub",         "mul",
                                        "div",         "select",
                                        "convert",     "reduce_sum",
                                        "cumsum",      "gather",
                                        "scatter_set", "scatter_add",
                                        "scatter_mul", "triangular_solve",
                                        "lu_solve",    "custom_linear"};
  const std::set<Family> linear_families = {Family::kShape, Family::kDot,     Family::kWindow,
                                            Family::kCall,  Family::kControl, Family::kCollective};
  const std::set<std::string> not_linear = {"pmax", "pmin", "axis_index", "custom_root"};
  // An integer that has no operand cannot have a tangent.
  const std::set<std::string> without_jvp = {"axis_index"};
  // These are recorded whole. The first two have no program to split, and a custom rule or an
  // equation would not fit either half of one.
  const std::set<std::string> never_split = {"barrier", "reshard", "custom_jvp",
                                             "custom_linear_solve", "custom_root"};

  const std::set<std::string> split_before_lowering = {"to_complex", "real", "imag"};

  const detail::Rules& rules = detail::rules();
  for (const ir::Primitive* each : ir::all_primitives()) {
    const ir::Primitive& primitive = *each;
    SCOPED_TRACE(primitive.name());
    EXPECT_TRUE(primitive->type && primitive->evaluate) << "has no type or evaluation rule";
    if (is_among(primitive, kWithoutOperands)) continue;
    const Family family = primitive->family;
    EXPECT_TRUE(rules.jvp.find(primitive) || is_among(primitive, without_jvp)) << "has no jvp rule";
    EXPECT_TRUE(rules.batch.find(primitive)) << "has no batch rule";
    if (is_among(primitive, linear) ||
        (linear_families.contains(family) && !is_among(primitive, not_linear))) {
      EXPECT_TRUE(rules.transpose.find(primitive)) << "has no transpose rule";
    }
    if ((family == Family::kCall || family == Family::kControl) &&
        !is_among(primitive, never_split)) {
      EXPECT_TRUE(rules.partial.find(primitive)) << "has no rule for partial evaluation";
    }
    if (family == Family::kElementwise && !is_among(primitive, split_before_lowering)) {
      EXPECT_TRUE(lowering::has_elementwise_rule(primitive)) << "has no lowering";
    }
  }
}

}  // namespace
}  // namespace weft::testing
