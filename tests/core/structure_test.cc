// Trees, the handle that an `Array` is, and where arrays are placed.
#include <map>
#include <optional>
#include <string>

#include "tests/support/expect.h"
#include "weft/runtime/buffer.h"

namespace weft::testing {
namespace {

class Interval {
 public:
  Interval(Array low, Array high) : low_(std::move(low)), high_(std::move(high)) {}
  const Array& low() const { return low_; }
  const Array& high() const { return high_; }

 private:
  Array low_, high_;
};

}  // namespace
}  // namespace weft::testing

template <>
struct weft::Tree<weft::testing::Interval> {
  static std::pair<Array, Array> flatten(const testing::Interval& x) { return {x.low(), x.high()}; }
  static testing::Interval unflatten(const std::pair<Array, Array>& ends) {
    return {ends.first, ends.second};
  }
};

namespace weft::testing {
namespace {

struct Layer {
  Array w;
  std::optional<Array> bias;
  int repeats = 1;
};

struct Model {
  std::vector<Layer> layers;
  std::map<std::string, Array> extras;
  Interval range;
  std::string name;
};

Model model() {
  return {{{array(1), array(2), 3}, {array(3), std::nullopt}},
          {{"z", array(5)}, {"a", array(4)}},
          {array(6), array(7)},
          "small"};
}

TEST(Trees, LeavesAndPathsAreInOrder) {
  EXPECT_TRUE(equals(stack(tree_leaves(model())), array({1, 2, 3, 4, 5, 6, 7})));
  EXPECT_EQ(tree_paths(model()),
            (std::vector<std::string>{"layers.0.w", "layers.0.bias", "layers.1.w", "extras.a",
                                      "extras.z", "range.0", "range.1"}));
}

TEST(Trees, MapKeepsStaticMembers) {
  const Model sums =
      tree_map([](Array a, Array b, Array c) { return a + b + c; }, model(), model(), model());
  EXPECT_EQ(sums.name, "small");
  EXPECT_EQ(sums.layers[0].repeats, 3);
  EXPECT_FALSE(sums.layers[1].bias.has_value());
  EXPECT_TRUE(equals(sums.range.high(), array(21)));
}

TEST(Trees, LocalAndRecursiveStructs) {
  struct Branch {
    Array value;
    std::vector<Branch> children;
  };
  const Branch root{array(1.F), {{array(2.F), {}}}};
  EXPECT_EQ(tree_paths(root), (std::vector<std::string>{"value", "children.0.value"}));
  const Branch slope = grad([](const Branch& b) { return b.value * b.children[0].value; })(root);
  EXPECT_TRUE(equals(slope.value, array(2.F)));
}

TEST(Trees, MismatchesAreNamed) {
  Model other = model();
  other.layers[0].bias.reset();
  EXPECT_ERROR(tree_map(add, model(), other), "layers.0.bias");
  other = model();
  other.name = "large";
  EXPECT_ERROR(tree_map(add, model(), other), "not an array");
  EXPECT_ERROR(tree_unflatten(model(), {array(1)}), "7 leaves, but 1");
}

TEST(Handle, MisuseIsAnError) {
  const Array unset, pair = array({1, 2});
  EXPECT_ERROR(unset + 1, "has no value");
  EXPECT_ERROR(pair.item<int>(), "i32[2] has 2 elements");
  EXPECT_ERROR(pair.shape(1), "has no axis 1");
  EXPECT_TRUE(throws([&] { (void)static_cast<bool>(pair > 0); }, "any() or all()"));
}

class Placement : public ::testing::Test {
 protected:
  Placement() { set_cpu_device_count(4); }
};

TEST_F(Placement, ComputationFollowsItsData) {
  NEEDS_DEVICES(3);
  const Array x = device_put(array({1, 2}), devices()[2]);
  EXPECT_EQ((x + array({1, 1})).devices(), std::vector{devices()[2]});
  EXPECT_EQ(jit([](Array v) { return v * 2; })(x).devices(), std::vector{devices()[2]});
}

TEST_F(Placement, MeshCutsBlocks) {
  NEEDS_DEVICES(4);
  const Array whole = arange(24).reshape({6, 4});
  const Mesh mesh(devices(), {{"x", 2}, {"y", 2}});
  const Array blocks = device_put(whole, Sharding(mesh, {"x", "y"}));
  EXPECT_EQ(blocks.devices(), devices());
  EXPECT_TRUE(equals(blocks.shards()[1], array({{2, 3}, {6, 7}, {10, 11}})));
  EXPECT_TRUE(equals(blocks + 0, whole));

  const Array columns = device_put(whole, Sharding(mesh, {none, "x"}));
  EXPECT_TRUE(equals(columns.shards()[1], whole[{slice(), slice(0, 2)}]));
  EXPECT_TRUE(equals(columns, whole));
}

TEST_F(Placement, ShardAndReplicateRoundTrip) {
  NEEDS_DEVICES(4);
  const Array batch = arange(16).reshape({8, 2});
  EXPECT_TRUE(equals(shard(batch).shards()[3], array({{{12, 13}, {14, 15}}})));
  EXPECT_TRUE(equals(unshard(shard(batch)), batch));
  EXPECT_EQ(replicate(batch).shape(), (Shape{4, 8, 2}));
  EXPECT_TRUE(equals(unreplicate(replicate(batch)), batch));
}

TEST_F(Placement, ResultThatIsFedBackMovesNoData) {
  NEEDS_DEVICES(4);
  const auto step = pmap([](Array x) { return psum(x, "i") + 1; }, {.axis_name = "i"});
  Array state = step(replicate(zeros({100})));
  const std::int64_t before = runtime::allocation_count();
  state = step(std::move(state));
  EXPECT_EQ(runtime::allocation_count(), before);
  EXPECT_TRUE(equals(state, full({4, 100}, 5.F)));
}

TEST_F(Placement, ErrorsGiveTheNumbers) {
  NEEDS_DEVICES(4);
  const Mesh mesh(devices(), {{"x", 4}});
  EXPECT_ERROR(shard(zeros({6})), "6 rows of f32[6] evenly over 4 devices");
  EXPECT_ERROR(Mesh(devices(), {{"x", 3}}), "needs 3 devices, but 4");
  EXPECT_ERROR(Sharding(mesh, {"y"}), "no axis \"y\"");
  EXPECT_ERROR(device_put(zeros({6}), Sharding(mesh, {"x", none})), "describes 2 axes");
  EXPECT_ERROR(replicate(zeros({1}), {devices()[1], devices()[1]}), "more than once");
}

}  // namespace
}  // namespace weft::testing
