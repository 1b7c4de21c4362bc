// pmap and the collectives. A vmap with the same axis name is the oracle.

#include <cmath>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/support/expect.h"
#include "weft/runtime/buffer.h"

namespace weft::testing {
namespace {

using Pair = std::pair<Array, Array>;
using Function = std::function<Array(const Array&)>;

const bool kHasDevices = (set_cpu_device_count(8), true);

Function on_devices(const Function& f, const char* name = "i") {
  return pmap(f, {.axis_name = name});
}
Function on_rows(const Function& f, const char* name = "i") { return vmap(f, {.axis_name = name}); }

/// Distinct values that follow no pattern.
Array sample(const Shape& shape) {
  return sin(1 + 2.7 * arange(zeros(shape).size(), f64)).reshape(shape);
}

/// A scalar to which each element of the result contributes differently.
Function weighted(const Function& f) {
  return [f](const Array& x) {
    const Array y = f(x);
    return sum(sin(y) * sample(y.shape()));
  };
}

void expect_both_give(const Function& f, const Array& x, const Array& expected) {
  EXPECT_TRUE(equals(on_devices(f)(x), expected));
  EXPECT_TRUE(gives(on_rows(f), {x}, expected));
}

/// Values, and derivatives taken outside and inside the map.
void expect_matches_vmap(const Function& f, const Array& x) {
  const Function mapped = on_devices(f), oracle = on_rows(f);
  EXPECT_TRUE(is_close(mapped(x), oracle(x)));
  EXPECT_TRUE(is_close(jvp(mapped, x, cos(x)).second, jvp(oracle, x, cos(x)).second));
  EXPECT_TRUE(is_close(jit(grad(weighted(mapped)))(x), grad(weighted(oracle))(x)));
  EXPECT_TRUE(is_close(on_devices(grad(weighted(f)))(x), on_rows(grad(weighted(f)))(x)));
}

Array sum_over_i(const Array& x) { return psum(x, "i"); }

TEST(Semantics, ParPsumTypes) {
  NEEDS_DEVICES(3);
  const Function count = [](const Array&) { return psum(1, "i"); };
  expect_both_give(count, zeros({3}), array({3, 3, 3}));
  EXPECT_TRUE(on_devices(count)(zeros({3})).is_weak());
  expect_both_give(sum_over_i, array({true, true, false}), array({2, 2, 2}));
  expect_both_give(sum_over_i, array({200, 100}, u8), array({44, 44}, u8));
  expect_both_give([](const Array& x) { return pmean(x, "i"); }, array({1, 2}),
                   array({1.5f, 1.5f}));
}

TEST(Semantics, ParPmax) {
  NEEDS_DEVICES(2);
  const Function f = [](const Array& x) { return pmax(x, "i"); };
  expect_both_give(f, array({-3.f, -2.f}), array({-2.f, -2.f}));
  expect_both_give(f, full({2}, -INFINITY), full({2}, -INFINITY));
  expect_both_give(f, array({NAN, 1.f}), full({2}, NAN));
  expect_both_give(f, array({1.f, NAN}), full({2}, NAN));
}

TEST(Semantics, ParPpermute) {
  NEEDS_DEVICES(3);
  const Array x = array({1, 2, 3});
  expect_both_give([](const Array& v) { return ppermute(v, "i", {{0, 1}, {1, 2}, {2, 0}}); }, x,
                   array({3, 1, 2}));
  expect_both_give([](const Array& v) { return ppermute(v, "i", {{0, 2}}); }, x, array({0, 0, 1}));
  expect_both_give([](const Array& v) { return pshuffle(v, "i", {1, 2, 0}); }, x, array({2, 3, 1}));
  EXPECT_ERROR(on_devices([](Array v) { return ppermute(v, "i", {{0, 2}, {1, 2}}); })(x), "n 2 is");
}

TEST(Semantics, ParPsumGrad) {
  NEEDS_DEVICES(3);
  const Function f = [](const Array& v) { return psum(v * v, "i"); };
  const Array x = array({1.f, 2.f, 3.f});
  expect_both_give(grad(f), x, 6 * x);
  EXPECT_TRUE(gives(grad([&](const Array& v) { return on_devices(f)(v)[0]; }), {x}, 2 * x));
  EXPECT_TRUE(gives(grad([&](const Array& v) { return sum(on_devices(f)(v)); }), {x}, 6 * x));
}

TEST(Semantics, ParGatherGrad) {
  NEEDS_DEVICES(2);
  const Function f = [](const Array& v) { return all_gather(v, "i"); };
  const Array x = array({1.f, 2.f});
  expect_both_give(f, x, stack({x, x}));
  EXPECT_TRUE(
      equals(vjp(on_devices(f), x).second(array({{1.f, 2.f}, {10.f, 20.f}})), array({11.f, 22.f})));
}

TEST(Semantics, ParAllToAll) {
  NEEDS_DEVICES(2);
  const Array x = arange(8).reshape({2, 4});
  expect_both_give([](const Array& v) { return all_to_all(v, "i", {.tiled = true}); }, x,
                   array({{0, 1, 4, 5}, {2, 3, 6, 7}}));
  expect_both_give([](const Array& v) { return psum_scatter(v, "i", {.tiled = true}); }, x,
                   array({{4, 6}, {8, 10}}));
  EXPECT_ERROR(on_devices([](Array v) { return all_to_all(v, "i"); })(x), "4, but there are 2");
}

TEST(Semantics, ParGroups) {
  NEEDS_DEVICES(4);
  const Array x = array({1, 2, 4, 8});
  const GroupOptions ends{.groups = {{0, 3}, {1, 2}}}, half{.groups = {{0, 1}}};
  expect_both_give([&](const Array& v) { return psum(v, "i", ends); }, x, array({9, 6, 6, 9}));
  expect_both_give([&](const Array&) { return psum(1, "i", ends); }, x, array({2, 2, 2, 2}));
  EXPECT_ERROR(on_devices([&](Array v) { return psum(v, "i", half); })(x), "cover 2 of the 4");
}

TEST(Semantics, ParNested) {
  NEEDS_DEVICES(6);
  const Function f = [](const Array& v) {
    return stack({psum(v, "i"), psum(v, "j"), axis_index("i") * 10 + axis_index("j")});
  };
  const Array x = array({{1, 2, 3}, {10, 20, 30}});
  const Array expected = stack({array({{11, 22, 33}, {11, 22, 33}}),
                                array({{6, 6, 6}, {60, 60, 60}}), array({{0, 1, 2}, {10, 11, 12}})},
                               {.axis = -1});
  expect_both_give(on_rows(f, "j"), x, expected);
  expect_both_give(on_devices(f, "j"), x, expected);
}

TEST(Semantics, ParShardGrad) {
  NEEDS_DEVICES(4);
  const Array w = array(2.f), x = array({1.f, 2.f, 3.f, 4.f});
  EXPECT_TRUE(equals(pmap(grad(multiply), {.in_axes = {none, 0}})(w, x), x));
  const auto total = pmap([](const Array& a, const Array& b) { return psum(a * b, "i"); },
                          {.axis_name = "i", .in_axes = {none, 0}, .out_axes = none});
  EXPECT_TRUE(gives(grad(total), {w, x}, array(10.f)));
}

TEST(Semantics, ParMisuse) {
  NEEDS_DEVICES(8);
  EXPECT_ERROR(pmap(negative)(arange(9)), "9");
  EXPECT_ERROR(pmap(negative)(arange(9)), "8");
  EXPECT_ERROR(on_devices([](const Array& v) { return psum(v, "k"); })(arange(2)), "name \"k\"");
  EXPECT_ERROR(pmap(negative, {.out_axes = none})(array({5, 6})), "out_axes");
}

TEST(Collectives, JoinAndSplitAlongAnyAxis) {
  NEEDS_DEVICES(4);
  const Array x = arange(12).reshape({2, 3, 2});
  expect_both_give([](const Array& v) { return all_gather(v, "i", {.axis = -1}); }, x,
                   broadcast_to(moveaxis(x, 0, -1), {2, 3, 2, 2}));
  expect_both_give([](const Array& v) { return all_gather(v, "i", {.axis = 1, .tiled = true}); }, x,
                   broadcast_to(concatenate({x[0], x[1]}, {.axis = 1}), {2, 3, 4}));
  expect_both_give([](const Array& v) { return psum_scatter(v, "i", {.axis = 1}); }, x,
                   (x[0] + x[1]).T());
  expect_both_give(
      [](const Array& v) { return all_to_all(v, "i", {.split_axis = 1, .concat_axis = 0}); }, x,
      transpose(x, {2, 0, 1}));
  expect_both_give([](const Array& v) { return all_gather(v, "i", {.groups = {{3, 0}, {1, 2}}}); },
                   arange(4), array({{3, 0}, {1, 2}, {1, 2}, {3, 0}}));
}

TEST(Collectives, TakeTreesOfEveryDtype) {
  NEEDS_DEVICES(4);
  using Tree = std::vector<Array>;
  const Array x = array({{0, 3}, {1, 4}, {5, 0}, {0, 2}});
  Tree tree;
  for (const DType dtype : {bool_, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64}) {
    tree.push_back(x.astype(dtype));
  }
  const ParticipantLists groups = {{1, 0}, {2, 3}};
  const auto f = [&](const Tree& xs) {
    return std::vector{psum(xs, "i"),
                       psum_scatter(xs, "i", {.groups = groups}),
                       pmean(xs, "i", {groups}),
                       pmax(xs, "i"),
                       pmin(xs, "i", {groups}),
                       ppermute(xs, "i", {{0, 3}}),
                       pshuffle(xs, "i", {3, 2, 1, 0}),
                       all_gather(xs, "i"),
                       all_to_all(xs, "i", {.groups = groups})};
  };
  for (const std::vector<Tree>& results :
       {pmap(f, {.axis_name = "i"})(tree), vmap(f, {.axis_name = "i"})(tree)}) {
    for (std::size_t i = 0; i < tree.size(); ++i) {
      const DType dtype = tree[i].dtype();
      const Array terms = tree[i].astype(dtype == bool_ ? i32 : dtype);
      const Array first = terms[0] + terms[1], second = terms[2] + terms[3];
      const Array means = stack({first, first, second, second}) / 2;
      const Tree expected = {broadcast_to(first + second, {4, 2}),
                             stack({first[1], first[0], second[0], second[1]}),
                             means,
                             broadcast_to(array({5, 4}).astype(dtype), {4, 2}),
                             array({{0, 3}, {0, 3}, {0, 0}, {0, 0}}).astype(dtype),
                             array({{0, 0}, {0, 0}, {0, 0}, {0, 3}}).astype(dtype),
                             flip(tree[i], {.axis = 0}),
                             broadcast_to(tree[i], {4, 4, 2}),
                             array({{4, 3}, {1, 0}, {5, 0}, {0, 2}}).astype(dtype)};
      for (std::size_t k = 0; k < expected.size(); ++k) {
        EXPECT_TRUE(equals(results[k][i], expected[k])) << "collective " << k << " of " << dtype;
      }
    }
  }
}

TEST(Collectives, ReductionsGiveEveryDeviceTheSameBits) {
  NEEDS_DEVICES(7);
  // Terms of very different sizes make the order of a sum show.
  for (const std::int64_t size : {5, 3001}) {
    const Array x = (sample({7, size}) * exp(9 * sample({size, 7}).T())).astype(f32);
    const Array sums = on_devices(sum_over_i)(x);
    EXPECT_TRUE(equals(sums, broadcast_to(sums[0], sums.shape())));
    EXPECT_TRUE(is_close(sums[0].astype(f64), sum(x.astype(f64), {.axis = 0}), {.atol = 0.01}));
  }
}

TEST(Collectives, InALoopAreCallsOfOneCompiledProgram) {
  NEEDS_DEVICES(2);
  const auto f = pmap(
      [](const Array& x, const Array& trips) {
        return fori_loop(
            0, trips, [](const Array&, const Array& c) { return psum(c, "i") - c; }, x);
      },
      {.axis_name = "i", .in_axes = {0, none}});
  const Array x = array({1, 2}), few = array(3), many = array(301);
  EXPECT_NE(f.lower(x, few).report().find("\n  psum -> i32[]"), std::string::npos);
  const auto buffers_for = [&](const Array& trips) {
    const std::int64_t before = runtime::allocation_count();
    const Array result = f(x, trips);
    const std::int64_t count = runtime::allocation_count() - before;
    EXPECT_TRUE(equals(result, array({2, 1})));
    return count;
  };
  buffers_for(few);
  // The interpreter would make an array at each trip.
  EXPECT_LT(buffers_for(many), 100);
}

/// Every collective in one function of a row of 12, over 6 participants.
Function mixture(const AxisNames& axes, const ParticipantLists& groups = {}) {
  return [=](const Array& x) {
    const GatherOptions tiled{.tiled = true, .groups = groups};
    return concatenate(
        {psum(x, axes, {groups}) * x, pmean(x, axes, {groups}), pmax(x, axes, {groups}),
         pmin(x, axes, {groups}), ppermute(x, axes, {{0, 4}, {4, 1}, {5, 5}}) * x,
         all_gather(x[slice(2)], axes, tiled), psum_scatter(x * x, axes, tiled),
         all_to_all(x, axes, {.tiled = true, .groups = groups}), x * axis_index(axes)});
  };
}

const ParticipantLists kTwoGroups = {{4, 0, 3}, {1, 5, 2}};

TEST(Collectives, MatchANamedVmap) {
  NEEDS_DEVICES(6);
  for (const Function& f : {mixture("i"), mixture("i", kTwoGroups)}) {
    expect_matches_vmap(f, sample({6, 12}));
    check_grads(on_rows(f), sample({6, 12}), {.order = 2});
  }
}

TEST(Collectives, OverTwoAxesAreThoseOverTheirProduct) {
  NEEDS_DEVICES(6);
  const Array x = sample({2, 3, 12});
  const Function flat = on_rows(mixture("i", kTwoGroups));
  const Function by_i_then_j = [&](const Array& v) {
    return flat(v.reshape({6, 12})).reshape({2, 3, -1});
  };
  const Function by_j_then_i = [&](const Array& v) {
    return swapaxes(flat(swapaxes(v, 0, 1).reshape({6, 12})).reshape({3, 2, -1}), 0, 1);
  };
  for (const auto& [f, oracle] : {std::pair{mixture({"i", "j"}, kTwoGroups), by_i_then_j},
                                  std::pair{mixture({"j", "i"}, kTwoGroups), by_j_then_i}}) {
    for (const auto outer : {on_devices, on_rows}) {
      for (const auto inner : {on_devices, on_rows}) {
        const Function nested = outer(inner(f, "j"), "i");
        EXPECT_TRUE(is_close(nested(x), oracle(x)));
        EXPECT_TRUE(is_close(grad(weighted(nested))(x), grad(weighted(oracle))(x)));
      }
    }
  }
}

TEST(Collectives, PassThroughAnUnnamedVmap) {
  NEEDS_DEVICES(6);
  const Function f = mixture("i", kTwoGroups);
  const Array x = sample({2, 6, 12});
  const Array expected = stack({on_rows(f)(x[0]), on_rows(f)(x[1])});
  EXPECT_TRUE(is_close(vmap(on_devices(f))(x), expected));
  EXPECT_TRUE(
      is_close(pmap(vmap(f), {.axis_name = "i", .in_axes = 1, .out_axes = 1})(x), expected));
}

TEST(Collectives, TheInnermostAxisOfANameWins) {
  NEEDS_DEVICES(2);
  const Array x = array({{1, 2}, {10, 20}}), expected = array({{3, 3}, {30, 30}});
  EXPECT_TRUE(equals(on_rows(on_devices(sum_over_i))(x), expected));
  EXPECT_TRUE(equals(on_devices(on_rows(sum_over_i))(x), expected));
}

TEST(Collectives, MistakesGiveTheNumbers) {
  const auto run = [](const Function& f) { return on_devices(f)(ones({3, 4})); };
  EXPECT_ERROR(psum(ones({}), "i"), "unknown axis name \"i\"");
  EXPECT_ERROR(axis_size("i"), "unknown axis name");
  EXPECT_ERROR(run([](Array x) { return psum(x, {"i", "i"}); }), "repeated");
  EXPECT_ERROR(run([](Array x) { return ppermute(x, "i", {{0, 3}}); }), "3 is out of range");
  EXPECT_ERROR(run([](Array x) { return ppermute(x, "i", {{1, 0}, {1, 2}}); }), "source 1");
  EXPECT_ERROR(run([](Array x) { return pshuffle(x, "i", {0, 1}); }), "of the 3");
  EXPECT_ERROR(run([](Array x) { return pmax(x, "i", {{{0, 1}, {2}}}); }), "2 != 1");
  EXPECT_ERROR(run([](Array x) { return psum_scatter(x, "i", {.tiled = true}); }), "4, which 3");
  EXPECT_ERROR(run([](Array x) { return all_gather(x, "i", {.axis = 2}); }), "2");
}

TEST(Collectives, AnUnboundOnePrintsAndRunsOnlyOnceBound) {
  NEEDS_DEVICES(2);
  const ir::Program program = make_ir([](const Array& x) { return pmean(x, "i"); })(array(1.f));
  EXPECT_NE(format_as(program).find("psum"), std::string::npos);
  const Function run = [&](const Array& x) { return eval(program, {x})[0]; };
  EXPECT_TRUE(throws([&] { run(array(1.f)); }, "pmap_test.cc"));
  EXPECT_TRUE(throws([&] { jit(run)(array(1.f)); }, "\"i\""));
  expect_both_give(run, array({1.f, 2.f}), array({1.5f, 1.5f}));
}

TEST(Pmap, TakesAxesTreesCapturesAndStaticArguments) {
  NEEDS_DEVICES(3);
  const Array offset = array({100, 200});
  const auto f = [&](const Pair& xs, const Array& shared, int times) {
    return std::tuple{xs.first * times + xs.second + offset, shared + 1, 7};
  };
  const Array x = array({{1, 2, 3}, {4, 5, 6}});
  const auto [columns, shared, constant] =
      pmap(f, {.in_axes = {-1, none, none}, .out_axes = {1, none, 0}})(Pair(x, x), array(5), 2);
  EXPECT_TRUE(equals(columns, array({{103, 106, 109}, {212, 215, 218}})));
  EXPECT_TRUE(equals(shared, array(6)));
  EXPECT_TRUE(equals(constant, array({7, 7, 7})));
}

TEST(Pmap, IsOneEquation) {
  const ir::Program program = make_ir(pmap(add, {.in_axes = {none, 0}}))(1.f, ones({2}));
  ASSERT_EQ(program.equations().size(), 1);
  EXPECT_TRUE(program.equations()[0].op.is(ir::kPmap));
}

TEST(Pmap, LeavesItsRowsOnTheListedDevices) {
  NEEDS_DEVICES(6);
  const std::vector<Device> all = devices();
  for (const auto& list : {std::vector{all[5], all[0], all[2]}, std::vector{all[3]}}) {
    const auto index = pmap([] { return axis_index("i"); }, {.axis_name = "i", .devices = list});
    const Array rows = index();
    EXPECT_EQ(rows.devices(), list);
    EXPECT_TRUE(equals(rows + 1, arange(list.size()).astype(i32) + 1));
  }
  const Array placed = jit(negative, {.device = all[4]})(ones({2}));
  EXPECT_EQ(placed.devices(), std::vector{all[4]});
  EXPECT_EQ(jit(negative)(placed).devices(), std::vector{all[4]});
}

TEST(Pmap, NumbersTheListedDevicesInTheirOrder) {
  NEEDS_DEVICES(7);
  const std::vector<Device> all = devices(), list = {all[6], all[1], all[4]};
  const auto f = pmap([](const Array& x) { return all_gather(x, "i") * axis_index("i"); },
                      {.axis_name = "i", .devices = list});
  const std::vector<Array> shards = f(shard(array({1, 2, 3}), {all[0], all[4], all[6]})).shards();
  ASSERT_EQ(shards.size(), 3);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(shards[i].devices(), std::vector{list[i]});
    EXPECT_TRUE(equals(ravel(shards[i]), array({i, 2 * i, 3 * i})));
  }
}

TEST(Pmap, TakesTheFirstDevicesByDefault) {
  NEEDS_DEVICES(3);
  const std::vector<Device> all = devices();
  const Array constant = pmap([](const Array&) { return 7; })(ones({3}));
  EXPECT_EQ(constant.devices(), (std::vector{all[0], all[1], all[2]}));
  EXPECT_TRUE(equals(constant, array({7, 7, 7})));
}

TEST(Pmap, ItsResultsWorkInOrdinaryOperations) {
  NEEDS_DEVICES(4);
  const Array x = sample({4, 3}), rows = pmap(negative)(x);
  EXPECT_TRUE(is_close(matmul(rows.T(), rows), matmul(x.T(), x)));
  EXPECT_TRUE(
      equals(concatenate({rows[2], rows.at(0).set(1)[0]}), concatenate({-x[2], x[0] * 0 + 1})));
  EXPECT_TRUE(equals(jit(vmap(negative))(rows), x));
  EXPECT_TRUE(equals(grad([](const Array& v) { return sum(v * v); })(rows), -2 * x));
  EXPECT_EQ(format_as(rows), format_as(-x));
}

TEST(Pmap, ReshardsAnInputThatIsCutAnotherWay) {
  NEEDS_DEVICES(8);
  const std::vector<Device> all = devices();
  const Array x = arange(24).reshape({6, 4});
  const Mesh mesh({all[0], all[1], all[2], all[3]}, {{"x", 2}, {"y", 2}});
  EXPECT_TRUE(equals(pmap(negative)(device_put(x, Sharding(mesh, {"x", "y"}))), -x));
  EXPECT_TRUE(equals(pmap(negative)(device_put(x, Sharding(mesh, {none, "y"}))), -x));
  EXPECT_TRUE(equals(pmap(negative)(device_put(x, all[7])), -x));
  EXPECT_TRUE(equals(pmap(negative, {.in_axes = 1, .out_axes = 1})(pmap(negative)(x)), x));
}

TEST(Pmap, TakesARepeatedInputOnAnyDevices) {
  NEEDS_DEVICES(3);
  const std::vector<Device> all = devices();
  const Array x = arange(6).reshape({3, 2});
  const Sharding on_two(Mesh({all[0], all[2]}, {{"i", 2}}), {});
  const auto scale = pmap([](Array a, Array b) { return a * b; }, {.in_axes = {none, 0}});
  EXPECT_TRUE(equals(scale(device_put(x + 0, on_two), array({1, 2, 3})), stack({x, 2 * x, 3 * x})));
  EXPECT_TRUE(equals(pmap(negative)(device_put(x, on_two)), -x));
  EXPECT_TRUE(equals(x, array({{0, 1}, {2, 3}, {4, 5}})));
}

TEST(Pmap, AResultThatIsFedBackMovesNoDataAndIsNotTracedAgain) {
  NEEDS_DEVICES(4);
  const auto step = pmap([](const Array& x) { return x + 1; });
  Array x = step(zeros({4, 1000}));
  const std::int64_t before = runtime::allocation_count();
  for (int i = 0; i < 5; ++i) x = step(std::move(x));
  EXPECT_EQ(runtime::allocation_count(), before);
  EXPECT_EQ(step.trace_count(), 1);
  EXPECT_TRUE(equals(x, full({4, 1000}, 6.f)));
  EXPECT_NE(step.lower(x).ir().find("add"), std::string::npos);
}

TEST(Pmap, MistakesGiveTheNumbers) {
  NEEDS_DEVICES(8);
  const std::vector<Device> two = {devices()[0], devices()[1]}, same = {two[1], two[1]};
  EXPECT_ERROR(pmap(add)(ones({2}), ones({3})), "2 != 3");
  EXPECT_ERROR(pmap(negative, {.devices = two})(ones({3})), "size 3, but 2 devices");
  EXPECT_ERROR(pmap(negative, {.devices = same})(ones({2})),
               format_as(same[0]) + " is listed twice");
  EXPECT_ERROR(pmap(pmap(negative))(ones({3, 3})), "3 x 3 = 9 rows over 8 devices");
  EXPECT_ERROR(pmap(pmap(negative, {.devices = two}))(ones({2, 2})), "nest");
  EXPECT_ERROR(shard(ones({12})), "12 rows of f32[12] evenly over 8 devices");
  EXPECT_ERROR(pmap(pmap(negative), {.devices = two})(ones({2, 2})), "nest");
  EXPECT_ERROR(pmap(negative)(ones({})), "axis 0 of f32[]");
  EXPECT_ERROR(pmap(negative)(ones({0})), "size 0");
  EXPECT_ERROR(pmap([](const Array& x) { return x > 0 ? x : -x; })(ones({2})), "cond");
}

TEST(Pmap, UnmappedArgumentsAndResultsDifferentiateAsUnderVmap) {
  NEEDS_DEVICES(3);
  const auto f = [](const Array& w, const Array& x) {
    return std::tuple{sin(w) * x, exp(pmean(w * x, "i")), w * w};
  };
  const auto loss = [](const auto& mapped) -> Function {
    return weighted([=](const Array& v) {
      const auto [rows, mean, squared] = mapped(v[0], v);
      return rows + 2 * mean + 3 * squared;
    });
  };
  const AxesSpec in = {none, 0}, out = {0, none, none};
  const Function mapped = loss(pmap(f, {.axis_name = "i", .in_axes = in, .out_axes = out}));
  const Function oracle = loss(vmap(f, {.axis_name = "i", .in_axes = in, .out_axes = out}));
  const Array x = sample({3, 2});
  EXPECT_TRUE(gives(grad(mapped), {x}, grad(oracle)(x), Tolerance{}));
  EXPECT_TRUE(is_close(linearize(mapped, x).second(x), linearize(oracle, x).second(x)));
  EXPECT_TRUE(is_close(hessian(mapped)(x), hessian(oracle)(x)));
  EXPECT_TRUE(is_close(jacrev(grad(mapped))(x), hessian(oracle)(x)));
}

TEST(Pmap, HoldsForwardAndSecondDerivatives) {
  NEEDS_DEVICES(6);
  const Function f = weighted(mixture("i", kTwoGroups));
  const Function forward = [&](const Array& x) { return jvp(f, x, cos(x)).second; };
  const Function forward_over_reverse = [&](const Array& x) { return jvp(grad(f), x, x).second; };
  const Array x = sample({6, 12});
  for (const Function& g : {forward, forward_over_reverse, Function(grad(weighted(grad(f))))}) {
    EXPECT_TRUE(is_close(on_devices(g)(x), on_rows(g)(x)));
  }
}

TEST(Pmap, AnUnnamedAxisSumsCotangentsToo) {
  NEEDS_DEVICES(3);
  const auto f = [](const Array& w) {
    return sum(pmap([&](const Array& x) { return w * x; })(array({1.f, 2.f, 4.f})));
  };
  EXPECT_TRUE(gives(grad(f), {array(3.f)}, array(7.f)));
}

Array around_the_ring(const Array& x) { return pshuffle(x, "i", {1, 2, 0}); }

TEST(Pmap, HoldsCallsLoopsAndBranchesWithCollectivesInThem) {
  NEEDS_DEVICES(3);
  const Function called = jit([](const Array& x) { return x * jit(sum_over_i)(x); });
  const Function scanned = [](const Array& x) {
    return scan([](Array c,
                   Array row) { return Pair(sin(around_the_ring(c)) + row, psum(c * c, "i")); },
                x[0], x)
        .second;
  };
  const Function branched = [](const Array& x) {
    return cond(pmax(x[0], "i") > 0, [&] { return x * around_the_ring(x); }, [&] { return -x; });
  };
  const Function repeated = [](const Array& x) {
    return while_loop([](const Array& c) { return pmin(sum(c), "i") < 3; },
                      [&](const Array& c) { return around_the_ring(c) + exp(x); }, x,
                      {.max_steps = 9});
  };
  const Function uneven = [](const Array& x) {
    return while_loop([](const Array& c) { return c[0] < 3; },
                      [&](const Array& c) { return c + exp(x); }, x, {.max_steps = 20});
  };
  for (const Function& f :
       {called, scanned, branched, repeated, uneven, Function(checkpoint(called))}) {
    expect_matches_vmap(f, sample({3, 2}));
  }
}

TEST(Pmap, RunsInsideAJitAndABranch) {
  NEEDS_DEVICES(3);
  const Function sums = on_devices(sum_over_i);
  const auto f = jit([&](const Array& x) { return 2 * cond(x[0] > 0, sums, negative, x + 1); });
  EXPECT_TRUE(equals(f(array({1, 2, 3})), array({18, 18, 18})));
  EXPECT_TRUE(equals(f(array({0, 2, 3})), array({-2, -6, -8})));
}

TEST(Pmap, RunsInsideAScan) {
  NEEDS_DEVICES(3);
  const auto looped = [](const Function& step) {
    return weighted([=](const Array& x) {
      return fori_loop(0, 3, [&](const Array&, const Array& c) { return step(c) + x; }, x);
    });
  };
  const Function f = [](const Array& x) { return sin(x) * around_the_ring(x); };
  const Array x = sample({3, 2});
  EXPECT_TRUE(gives(grad(looped(on_devices(f))), {x}, grad(looped(on_rows(f)))(x), Tolerance{}));
}

// A whole program, as a user writes it.

struct Layer {
  Array w, b;
};
struct Batch {
  Array images, targets;
};
using Params = std::vector<Layer>;

Array predict(const Params& params, Array x) {
  for (std::size_t i = 0; i + 1 < params.size(); ++i)
    x = tanh(matmul(x, params[i].w) + params[i].b);
  x = matmul(x, params.back().w) + params.back().b;
  return x - logsumexp(x, {.axis = -1, .keepdims = true});
}

Array loss(const Params& params, const Batch& batch) {
  return -mean(predict(params, batch.images) * batch.targets);
}

Params train(Params params, const std::vector<Batch>& batches) {
  auto update = pmap(
      [](const Params& p, const Batch& b) {
        Params g = psum(grad(loss)(p, b), "batch");
        return tree_map([](Array w, Array dw) { return w - 0.001 * dw; }, p, g);
      },
      {.axis_name = "batch"});

  params = replicate(params);
  for (const Batch& batch : batches) params = update(std::move(params), shard(batch));
  return unreplicate(params);
}

TEST(WholeProgram, TrainsAsOneDeviceDoes) {
  NEEDS_DEVICES(8);
  Params params = {{sample({5, 4}), sample({4})}, {sample({4, 3}), sample({3})}};
  const std::vector<Batch> batches = {{sample({16, 5}), abs(sample({16, 3}))},
                                      {-sample({16, 5}), square(sample({16, 3}))}};
  const Params trained = train(params, batches);
  // Each of the 8 devices takes a mean over its own rows, and the means are summed.
  for (const Batch& batch : batches) {
    params = tree_map([](Array w, Array dw) { return w - 0.008 * dw; }, params,
                      grad(loss)(params, batch));
  }
  EXPECT_TRUE(is_close(tree_ravel(trained).first, tree_ravel(params).first, {1e-12, 1e-12}));
}

}  // namespace
}  // namespace weft::testing
