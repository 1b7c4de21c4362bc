// Every standard container is a tree, so no array hides in one.
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <queue>
#include <set>
#include <stack>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "tests/support/expect.h"
#include "tests/support/files.h"

namespace weft::testing {
namespace {

using Paths = std::vector<std::string>;

struct Layer {
  Array w;
};

template <class Container>
struct Model {
  Array bias;
  Container weights;
};

/// `hold(w)` puts an array into a container, and `get` finds it there.
template <class Hold, class Get>
void expect_walked(const Hold& hold, const Get& get, const std::string& path) {
  using Holder = Model<decltype(hold(Array()))>;
  const Holder model{array(1.f), hold(array(7.f))}, other{array(1.f), hold(array(100.f))};
  const auto loss = [&](const Holder& m) { return 3 * get(m.weights) + m.bias; };
  EXPECT_EQ(tree_paths(model), (Paths{"bias", path}));
  EXPECT_TRUE(equals(get(grad(loss)(model).weights), array(3.f)));

  const auto compiled = jit(loss);
  EXPECT_TRUE(equals(compiled(model), array(22.f)));
  EXPECT_TRUE(equals(compiled(other), array(301.f)));
  EXPECT_EQ(compiled.trace_count(), 1);

  const auto file = fresh_folder() / "model.safetensors";
  io::save(file, model);
  EXPECT_TRUE(equals(get(io::load(file, other).weights), array(7.f)));
}

const auto kFirst = [](const auto& sequence) { return *sequence.begin(); };
const auto kFirstValue = [](const auto& map) { return map.begin()->second; };

TEST(Containers, Sequences) {
  expect_walked([](Array w) { return std::deque<Array>{w}; }, kFirst, "weights.0");
  expect_walked([](Array w) { return std::list<Array>{w}; }, kFirst, "weights.0");
  expect_walked([](Array w) { return std::forward_list<Array>{w}; }, kFirst, "weights.0");
}

TEST(Containers, QueuesAndStacks) {
  expect_walked([](Array w) { return std::queue<Array>(std::deque<Array>{w}); },
                [](const auto& queue) { return queue.front(); }, "weights.0");
  expect_walked([](Array w) { return std::stack<Array>(std::deque<Array>{w}); },
                [](const auto& stack) { return stack.top(); }, "weights.0");
}

TEST(Containers, Maps) {
  expect_walked([](Array w) { return std::unordered_map<std::string, Array>{{"w", w}}; },
                kFirstValue, "weights.w");
  expect_walked([](Array w) { return std::multimap<int, Array>{{5, w}}; }, kFirstValue,
                "weights.0");
  expect_walked([](Array w) { return std::map<std::pair<int, int>, Array>{{{4, 2}, w}}; },
                kFirstValue, "weights.0");
}

TEST(Containers, VariantsAndSharedPointers) {
  expect_walked([](Array w) { return std::variant<std::monostate, int, Layer>(Layer{w}); },
                [](const auto& variant) { return std::get<Layer>(variant).w; }, "weights.w");
  expect_walked([](Array w) { return std::make_shared<const Layer>(w); },
                [](const auto& layer) { return layer->w; }, "weights.w");
}

TEST(Containers, EachAlternativeOfAVariantHasATrace) {
  using Either = std::variant<Array, Array>;
  const auto f =
      jit([](const Either& x) { return x.index() == 0 ? std::get<0>(x) : -std::get<1>(x); });
  EXPECT_TRUE(equals(f(Either(std::in_place_index<0>, array(2))), array(2)));
  EXPECT_TRUE(equals(f(Either(std::in_place_index<1>, array(2))), array(-2)));
}

TEST(Containers, UnorderedMapsGoInTheOrderOfTheirKeys) {
  std::unordered_map<int, Array> up, down(1000);
  for (int i = 0; i < 20; ++i) up[i - 10] = array(i), down[9 - i] = array(19 - i);
  EXPECT_TRUE(equals(stack(tree_leaves(up)), arange(20)));
  EXPECT_TRUE(equals(stack(tree_leaves(tree_map(add, up, down))), 2 * arange(20)));
}

struct Cell {
  int row, column;
  bool operator==(const Cell&) const = default;
};
struct HashCell {
  std::size_t operator()(Cell cell) const { return 31 * cell.row + cell.column; }
};

TEST(Containers, KeysWithNoOrderStillLineUp) {
  std::unordered_map<Cell, Array, HashCell> up, down(1000);
  for (int i = 0; i < 20; ++i) up[{i, 1}] = array(i), down[{19 - i, 1}] = array(19 - i);
  for (const auto& [cell, sum] : tree_map(add, up, down)) {
    EXPECT_TRUE(equals(sum, array(2 * cell.row)));
  }
}

template <class Multimap>
void expect_order_kept() {
  Multimap map;
  for (int i = 0; i < 40; ++i) map.emplace(i % 3, array(i));
  EXPECT_TRUE(equals(stack(tree_leaves(tree_map(negative, map))), -stack(tree_leaves(map))));
}

TEST(Containers, EqualKeysKeepTheirOrder) {
  expect_order_kept<std::multimap<int, Array>>();
  expect_order_kept<std::unordered_multimap<int, Array>>();
}

TEST(Containers, AMapKeepsItsComparison) {
  using Ordered = std::map<int, Array, bool (*)(int, int)>;
  const Ordered map({{1, array(1)}, {2, array(2)}}, [](int a, int b) { return a > b; });
  EXPECT_EQ(tree_paths(tree_map(negative, map)), (Paths{"2", "1"}));
}

TEST(Containers, SetsAreComparedByTheirElements) {
  using Set = std::unordered_set<int>;
  const auto f = jit([](Array x, const Set& set) { return x * static_cast<int>(set.count(3)); });
  EXPECT_TRUE(equals(f(array(5), Set{1, 2, 3}), array(5)));
  EXPECT_TRUE(equals(f(array(5), Set{3, 2, 1}), array(5)));
  EXPECT_TRUE(equals(f(array(5), Set{1, 2, 4}), array(0)));
  EXPECT_EQ(f.trace_count(), 2);
}

TEST(Containers, OutAxesHasAnEntryForEachItemOfADeque) {
  const auto f =
      vmap([](Array x) { return std::deque<Array>{x, array(7)}; }, {.out_axes = {0, none}});
  EXPECT_TRUE(equals(f(arange(3))[1], array(7)));
}

// Shared objects

using Shared = std::shared_ptr<Layer>;
struct Pair {
  Shared in, out;
};

Shared layer(Array w) { return std::make_shared<Layer>(std::move(w)); }
Pair tied(Array w) {
  const Shared both = layer(std::move(w));
  return {both, both};
}
Array product(const Pair& pair) { return pair.in->w * pair.out->w; }

TEST(SharedObjects, ACopyLeavesTheOriginalAlone) {
  const Pair pair{layer(array(2)), nullptr}, copy = tree_map(negative, pair);
  EXPECT_TRUE(equals(pair.in->w, array(2)));
  EXPECT_TRUE(equals(copy.in->w, array(-2)));
  EXPECT_EQ(copy.out, nullptr);
}

TEST(SharedObjects, JitSeesAChangeBehindThePointer) {
  const auto f = jit([](const Shared& shared) { return shared->w + 1; });
  const Shared shared = layer(array(7));
  EXPECT_TRUE(equals(f(shared), array(8)));
  shared->w = array(100);
  EXPECT_TRUE(equals(f(shared), array(101)));
}

TEST(SharedObjects, TiedWeightsAreOneSetOfLeaves) {
  const Pair model = tied(array(3.f));
  EXPECT_EQ(tree_paths(model), Paths{"in.w"});
  const optim::Optimizer sgd = optim::sgd(0.5);
  const auto step =
      jit([&](const Pair& p) { return sgd.update(p, grad(product)(p), sgd.init(p)); });
  const Pair next = step(model).first;
  EXPECT_EQ(next.in, next.out);
  EXPECT_TRUE(equals(next.in->w, array(0.f)));  // 3 - 0.5 * d(w * w)/dw

  const auto file = fresh_folder() / "tied.safetensors";
  io::save(file, model);
  const Pair loaded = io::load(file, next);
  EXPECT_EQ(loaded.in, loaded.out);
  EXPECT_TRUE(equals(loaded.out->w, array(3.f)));
}

TEST(SharedObjects, TiedAndUntiedTreesDiffer) {
  const Pair untied{layer(array(3.f)), layer(array(5.f))};
  const auto f = jit(product);
  EXPECT_TRUE(equals(f(tied(array(3.f))), array(9.f)));
  EXPECT_TRUE(equals(f(untied), array(15.f)));
  EXPECT_ERROR(tree_map(add, untied, tied(array(1.f))), "differ in structure");
}

TEST(SharedObjects, MappingKeepsTies) {
  const Pair rows = tied(array({2.f, 3.f}));
  EXPECT_TRUE(equals(vmap(grad(product))(rows).out->w, array({4.f, 6.f})));
  const auto f = [](const Shared& a, const Shared& b, Array x) { return a->w * b->w * x; };
  const Shared two = layer(array(2.f));
  EXPECT_TRUE(
      equals(vmap(f, {.in_axes = {none, none, 0}})(two, two, rows.in->w), array({8.f, 12.f})));
  const auto crossed = vmap(f, {.in_axes = {none, 0, none}});
  EXPECT_TRUE(throws([&] { crossed(rows.in, rows.out, 1); }, "mapped over different axes"));
}

TEST(SharedObjects, AResidualMayBeTheResult) {
  const auto grow = [](const Shared& x) { return layer(exp(x->w)); };
  const auto forward = [&](const Shared& x) {
    const Shared y = grow(x);
    return std::pair{y, y};
  };
  const auto backward = [](const Shared& y, const Shared& dy) { return layer(y->w * dy->w); };
  const auto f = [&](Array w) { return 5 * custom_vjp(grow, forward, backward)(layer(w))->w; };
  EXPECT_TRUE(equals(grad(f)(array(0.f)), array(5.f)));
}

TEST(SharedObjects, AReverseRuleHasAGradientForEachArgument) {
  const auto plus = [](const Shared& a, const Shared& b) { return layer(a->w + b->w); };
  const auto forward = [&](const Shared& a, const Shared& b) {
    return std::pair{plus(a, b), none};
  };
  const auto backward = [](None, const Shared& dy) { return std::pair{dy, dy}; };
  const auto f = [&](const Pair& p) { return custom_vjp(plus, forward, backward)(p.in, p.out)->w; };
  EXPECT_TRUE(equals(grad(f)(Pair{layer(array(3.f)), layer(array(5.f))}).out->w, array(1.f)));
  EXPECT_TRUE(equals(grad(f)(tied(array(3.f))).out->w, array(2.f)));
}

TEST(SharedObjects, LoopsAndDevicesKeepTies) {
  const auto doubled = [](Array, const Pair& p) { return tree_map(add, p, p); };
  const Pair last = fori_loop(0, 3, doubled, tied(array(1.f)));
  EXPECT_EQ(last.in, last.out);
  EXPECT_TRUE(equals(last.out->w, array(8.f)));
  EXPECT_TRUE(equals(pmap(grad(product))(tied(array({3.f}))).out->w, array({6.f})));
}

TEST(SharedObjects, WhatIsKeptForLaterSharesNothing) {
  using List = std::vector<Array>;
  const auto list = std::make_shared<List>(1, array(3.f));
  const auto pullback =
      vjp([](const std::shared_ptr<List>& x) { return square(x->at(0)); }, list).second;
  // If the list had to move the array that the function captures, the call would throw.
  list->reserve(100);
  const auto constant = jit([list] { return list; });
  constant();
  list->resize(100, array(0.f));
  EXPECT_TRUE(equals(stack(*pullback(array(1.f))), array({6.f})));
  EXPECT_EQ(constant()->size(), 1);
}

TEST(SharedObjects, CyclesAndOverlapsAreRefused) {
  struct Link {
    Array w;
    std::shared_ptr<Link> next;
  };
  const auto link = std::make_shared<Link>(array(1));
  link->next = link;
  EXPECT_TRUE(throws([&] { tree_map(negative, link); }, "no cycles"));
  link->next.reset();
  const std::pair overlapping(link, std::shared_ptr<Array>(link, &link->w));
  EXPECT_TRUE(throws([&] { tree_leaves(overlapping); }, "points into the object of another"));
}

}  // namespace
}  // namespace weft::testing
