// The front end of vmap, and how it nests with the other transformations.

#include <tuple>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

TEST(Semantics, VmapRank) {
  EXPECT_TRUE(
      gives(vmap(add), {array({10, 20}), array({{1, 2}, {3, 4}})}, array({{11, 12}, {23, 24}})));
  EXPECT_TRUE(gives(vmap(add, {.in_axes = {0, none}}), {array({10, 20}), array({1, 2})},
                    array({{11, 12}, {21, 22}})));
}

TEST(Semantics, VmapAxes) {
  const Array x = array({{1, 2, 3}, {4, 5, 6}});
  EXPECT_TRUE(
      gives(vmap(cumsum, {.in_axes = 1, .out_axes = 1}), {x}, array({{1, 2, 3}, {5, 7, 9}}, i64)));
  EXPECT_TRUE(gives(vmap(argmax, {.in_axes = -1}), {x}, array({1, 1, 1})));
  EXPECT_TRUE(gives(vmap([](Array r) { return r.reshape({2, 1}); }, {.in_axes = 1}), {x},
                    array({1, 4, 2, 5, 3, 6}).reshape({3, 2, 1})));
}

TEST(Semantics, VmapUnbatchedOut) {
  const Array x = array({1.f, 2.f, 3.f});
  const auto seven = vmap([](Array) { return 7.0; });
  EXPECT_TRUE(gives(seven, {x}, array({7., 7., 7.})));
  EXPECT_TRUE(seven(x).is_weak());
  EXPECT_ERROR(vmap([](Array v) { return v; }, {.out_axes = none})(x), "is batched");
  EXPECT_ERROR(jit(vmap([](Array v) { return v; }, {.out_axes = none}))(x), "is batched");
  EXPECT_ERROR(vmap(add)(x, ones({1})), "f32[3] and f32[1] differ in size: 3 != 1");
  EXPECT_ERROR(jit(vmap(add))(x, ones({1})), "3 != 1");
  EXPECT_TRUE(gives(vmap(sum), {ones({0, 3})}, zeros({0})));
}

TEST(Semantics, VmapIndex) {
  const std::vector<Array> x = {array({{1, 2, 3}, {4, 5, 6}}), array({5, -1})};
  EXPECT_TRUE(gives(vmap([](Array r, Array k) { return r[k]; }), x, array({3, 6})));
  EXPECT_TRUE(gives(vmap([](Array r, Array k) { return r.at(k).set(0); }), x,
                    array({{1, 2, 3}, {4, 5, 0}})));
  EXPECT_TRUE(gives(vmap([](Array r, Array k) { return dynamic_slice(r, {k}, {2}); }), x,
                    array({{2, 3}, {5, 6}})));
}

TEST(Vmap, TheGreatestUnsignedIndexStaysPastTheEnd) {
  const auto read = [](Array row, Array i) {
    return detail::bind_one(ir::kGather({{0}, {1}, true}), {row, i});
  };
  const auto write = [](Array row, Array i) {
    return detail::bind_one(ir::kScatterSet({{0}, {1}, true}), {row, array({0}), i});
  };
  const std::vector<Array> x = {array({{1, 2, 3}, {4, 5, 6}}), ~array({0, 9}, u64)};
  EXPECT_TRUE(gives(vmap(read), x, array({3, 6}).reshape({2, 1})));
  EXPECT_TRUE(gives(vmap(write), x, array({{1, 2, 0}, {4, 5, 0}})));
}

TEST(Semantics, VmapSharedGrad) {
  const Array x = array({1.f, 2.f, 3.f});
  const auto total = [](Array w, Array v) { return sum(vmap([&](Array a) { return w * a; })(v)); };
  EXPECT_TRUE(gives(grad(total), {array(2.f), x}, array(6.f)));
  EXPECT_TRUE(gives(vmap(grad(multiply), {.in_axes = {none, 0}}), {array(2.f), x}, x));
}

TEST(Semantics, VmapMatmul) {
  const Array m = array({{1, 2}, {3, 4}});
  EXPECT_TRUE(gives(vmap(matmul), {m, m}, array({5, 25})));
  EXPECT_TRUE(gives(vmap(matmul, {.in_axes = {none, 0}}), {m, m}, array({{5, 11}, {11, 25}})));
  EXPECT_TRUE(gives(vmap(matmul, {.in_axes = {1, none}}), {m, m}, array({{10, 14}, {14, 20}})));
}

struct Affine {
  Array w, b;
};

TEST(Vmap, AnEntryCoversAWholeTree) {
  const auto f = [](const Affine& p, const std::vector<Array>& x, int power) {
    return std::tuple(Affine{pow(x[0], power) * p.w, x[1] + p.b}, p.b);
  };
  const Array x = array({{1, 2, 3}, {4, 5, 6}});
  const auto [mapped, shared] = vmap(f, {.in_axes = {none, 1, none}, .out_axes = {-1, none}})(
      Affine{array(2), array(10)}, std::vector{x, x}, 2);
  EXPECT_TRUE(equals(mapped.w, 2 * x * x));
  EXPECT_TRUE(equals(mapped.b, x + 10));
  EXPECT_TRUE(equals(shared, array(10)));
}

TEST(Vmap, NestsWithItself) {
  const auto table = vmap(vmap(pow, {.in_axes = {none, 0}}), {.in_axes = {0, none}});
  EXPECT_TRUE(gives(table, {array({2, 3}), array({0, 1, 2})}, array({{1, 2, 4}, {1, 3, 9}})));
}

TEST(Vmap, NestsWithDerivativesInAnyOrder) {
  const auto cube = [](Array x) { return x * x * x; };
  const Array x = array({1.f, 2.f, 3.f});
  const auto total = [](auto f) { return [f](Array v) { return sum(f(v)); }; };
  EXPECT_TRUE(gives(vmap(grad(grad(cube))), {x}, 6 * x));
  EXPECT_TRUE(gives(grad(total(vmap(grad(cube)))), {x}, 6 * x));
  EXPECT_TRUE(gives(grad(total(grad(total(vmap(jit(cube)))))), {x}, 6 * x));
  EXPECT_TRUE(gives(vmap(jit(jacfwd(grad(cube)))), {x}, 6 * x));
}

TEST(Vmap, AxisSizeMapsAFunctionOfNothing) {
  const auto rows = vmap([] { return axis_index("i") * 2; }, {.axis_name = "i", .axis_size = 3});
  EXPECT_TRUE(equals(rows(), array({0, 2, 4})));
}

TEST(Vmap, WhatIsNotMappedCanBeRead) {
  const auto f = [](Array flag, Array x) { return flag > 0 ? x : -x; };
  EXPECT_TRUE(equals(vmap(f, {.in_axes = {none, 0}})(0, array({1, 2})), array({-1, -2})));
  EXPECT_TRUE(throws([&] { vmap(f)(array({0, 1}), array({1, 2})); }, "cond"));
}

TEST(Vmap, NamesMistakes) {
  const Array x = ones({2, 3});
  EXPECT_ERROR(vmap(sin)(1.0), "cannot map axis 0 of f64[]");
  EXPECT_ERROR(vmap(sin, {.in_axes = -3})(x), "cannot map axis -3 of f32[2,3]");
  EXPECT_ERROR(vmap(sin, {.in_axes = none})(x), "no array is mapped");
  EXPECT_ERROR(vmap(add, {.in_axes = {0}})(x, x), "in_axes is a list of 1 for 2");
  EXPECT_ERROR(vmap(sin, {.out_axes = {0, 0}})(x), "out_axes is a list of 2 for 1");
  EXPECT_ERROR(vmap(sin, {.out_axes = 2})(x), "out of range for a result of f32[2,3]");
  EXPECT_ERROR(vmap(sin, {.axis_size = 4})(x), "axis_size is 4");
  EXPECT_ERROR(vmap([](Array r) { return r + ones({2}); })(x), "f32[3]");
}

}  // namespace
}  // namespace weft::testing
