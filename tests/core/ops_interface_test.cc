// How operations meet C++: spellings, data in and out, printing, errors and the programs they make.
#include <list>
#include <sstream>

#include <fmt/format.h>

#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

template <class A>
constexpr bool kReadsAxesAsAFlag = requires(A x) { sum(x, {0, 1}); };
template <class A>
constexpr bool kAssignsToAnElement = requires(A x) { x[0] = x; } || requires(A x) { x[0] += x; };
template <class Range>
constexpr bool kBorrows = requires { borrow(std::declval<Range>(), {2}); };
template <class T>
constexpr bool kIndexesWith = requires(Array x, T index) { x[index]; };

static_assert(!kReadsAxesAsAFlag<Array>);
static_assert(!kAssignsToAnElement<Array>);
static_assert(kBorrows<std::vector<int>&> && kBorrows<std::span<int>> &&
              !kBorrows<std::vector<int>>);
static_assert(kIndexesWith<std::size_t> && !kIndexesWith<double> && !kIndexesWith<bool>);
static_assert(!std::is_convertible_v<Array, bool>);

TEST(Spellings, PlainNumbersStayPlain) {
  static_assert(std::is_same_v<decltype(isnan(1.5)), bool>);
  static_assert(std::is_same_v<decltype(sin(1.F)), float>);
  EXPECT_EQ(abs(-1.5), 1.5);
  EXPECT_EQ(pow(2, 3), 8.0);
}

TEST(Spellings, LogicMixesWithBools) {
  const Array a = array(1);
  const bool done = false;
  static_assert(std::is_same_v<decltype(a < 2 && !done), bool>);
  static_assert(std::is_same_v<decltype(done || a < 2), bool>);
  static_assert(std::is_same_v<decltype(a < 2 && !a), Array>);
  EXPECT_TRUE(a < 2 && !done);
  EXPECT_FALSE(a < 2 && !a);
}

TEST(Spellings, OperationsAreArgumentsOfTransformations) {
  const Array m = array({{1, 2}, {3, 4}});
  EXPECT_TRUE(equals(grad(sin)(0.0), array(1.0)));
  EXPECT_TRUE(equals(grad(sum)(zeros(2)), ones(2)));
  EXPECT_TRUE(equals(vmap(add)(m, m), 2 * m));
  EXPECT_TRUE(equals(vmap(matmul)(m, m), array({5, 25})));
  EXPECT_TRUE(equals(vmap(argmax)(m), array({1, 1})));
}

TEST(Spellings, AnyIntegerIsAnExtentOrAnAxis) {
  const std::vector<int> axes{0, 1};
  const Array x = ones({axes.size(), 3});
  EXPECT_EQ(sum(x, {.axis = axes.size() - 1}).shape(), Shape{2});
  EXPECT_EQ(sum(x, {.axis = axes}).shape(), Shape{});
  EXPECT_EQ(stack({x, x}, {.axis = axes.size()}).shape(), (Shape{2, 3, 2}));
}

TEST(Spellings, CompoundAssignmentRebindsOneVariable) {
  Array x = array({6});
  const Array before = x;
  x += 4, x -= 1, x *= 3, x %= 16, x <<= 2, x >>= 1, x |= 1, x &= 21, x ^= 3, x /= 4;
  EXPECT_TRUE(equals(x, floats({5.5})));
  EXPECT_TRUE(equals(before, array({6})));
}

TEST(Data, KeepsItsType) {
  EXPECT_EQ(array({1.F, 2.F}).type(), (ir::Type{f32, {2}}));
  EXPECT_EQ(array({{1}}).type(), (ir::Type{i32, {1, 1}}));
  EXPECT_EQ(array({{}, {}}).type(), (ir::Type{f32, {2, 0}}));
  EXPECT_EQ(array(std::vector<double>(6), {2, -1}).type(), (ir::Type{f64, {2, 3}}));
  EXPECT_EQ(array(std::vector<double>(1), {}).type(), (ir::Type{f64, {}}));
  EXPECT_TRUE(equals(array(std::list<std::uint8_t>{1, 2}), array({1, 2}, u8)));
  EXPECT_TRUE(equals(array(std::vector<bool>{true, false}), array({true, false})));
  EXPECT_TRUE(
      equals(array(std::vector<std::vector<int>>{{1, 2}, {3, 4}}), array({1, 2, 3, 4}, {2, 2})));
}

TEST(Data, IsCopiedUnlessBorrowed) {
  std::vector<int> data{1, 2};
  const Array copy = array(data), view = borrow(std::span(data), {2});
  EXPECT_EQ(detail::host_data(view).get(), data.data());
  EXPECT_TRUE(equals(view.at(0).set(5), array({5, 2})));
  EXPECT_EQ(data[0], 1);
  EXPECT_NE(detail::host_data(copy).get(), data.data());
}

TEST(Data, Compares) {
  EXPECT_TRUE(allclose(floats({1, kInf}), floats({1.000001, kInf})));
  EXPECT_FALSE(allclose(floats({1}), 1.000001, {.rtol = 1e-7}));
  EXPECT_FALSE(allclose(floats({1}), kInf));
  EXPECT_FALSE(allclose(kNan, kNan));
  EXPECT_TRUE(array_equal(arange(2), floats({0, 1})));
  EXPECT_FALSE(array_equal(zeros(2), 0));
}

TEST(Data, MasksSelectWhenTheyAreKnown) {
  const auto positive = [](const Array& x) { return x[x > 0]; };
  const Array x = array({{1, -2}, {-3, 4}}, f32);
  EXPECT_TRUE(equals(positive(x), floats({1, 4})));
  EXPECT_TRUE(equals(grad([&](const Array& a) { return sum(positive(a)); })(x), eye(2)));
  EXPECT_TRUE(throws([&] { jit(positive)(x); }, "depend on the traced mask bool[2,2]"));
}

struct Layer {
  Array w, b;
};

TEST(Trees, StackAndRavel) {
  const Layer layer{array({{1, 2}}, f32), array(3)};
  const Layer both = tree_stack({layer, tree_map(negative, layer)});
  EXPECT_TRUE(equals(both.b, array({3, -3})));
  EXPECT_EQ(both.w.shape(), (Shape{2, 1, 2}));

  const auto [flat, unravel] = tree_ravel(layer);
  EXPECT_TRUE(equals(flat, floats({1, 2, 3})));
  EXPECT_TRUE(equals(unravel(2 * flat).w, 2 * layer.w));
  EXPECT_TRUE(equals(unravel(2 * flat).b, array(6)));
  EXPECT_ERROR(unravel(zeros(4)), "a vector of 3 elements, not f32[4]");
  EXPECT_ERROR(tree_stack(std::vector<Layer>()), "at least one tree");
}

// The expected texts are NumPy 2.5's.
TEST(Printing, MatchesNumPy) {
  const std::vector<std::pair<Array, std::string_view>> cases = {
      {array(1.F), "1.0"},
      {array(0.1F), "0.1"},
      {array(1e6F), "1e+06"},
      {array(1e15), "1000000000000000.0"},
      {array(-7), "-7"},
      {array({true}), "[ True]"},
      {zeros({0, 3}), "[]"},
      {floats({1, 2.5}), "[1.  2.5]"},
      {floats({-0.0, 0}), "[-0.  0.]"},
      {floats({1e-4}), "[0.0001]"},
      {array({0.1, 1}, f16), "[0.1 1. ]"},
      {array({1. / 3, 100}), "[  0.33333333 100.        ]"},
      {floats({1, 1001}), "[1.000e+00 1.001e+03]"},
      {floats({1e-5, 1.2345678}), "[9.9999997e-06 1.2345678e+00]"},
      {array({1e-100, 1}), "[1.e-100 1.e+000]"},
      {floats({-kInf, 1e10}), "[  -inf 1.e+10]"},
      {array({{1, -2}, {kNan, kInf}}), "[[ 1. -2.]\n [nan inf]]"},
      {arange(8).reshape({2, 2, 2}), "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]"},
      {arange(30) * 10,
       "[  0  10  20  30  40  50  60  70  80  90 100 110 120 130 140 150 160 170\n"
       " 180 190 200 210 220 230 240 250 260 270 280 290]"},
      {arange(2000), "[   0    1    2 ... 1997 1998 1999]"},
      {arange(2000).reshape({100, 20}),
       "[[   0    1    2 ...   17   18   19]\n [  20   21   22 ...   37   38   39]\n"
       " [  40   41   42 ...   57   58   59]\n ...\n [1940 1941 1942 ... 1957 1958 1959]\n"
       " [1960 1961 1962 ... 1977 1978 1979]\n [1980 1981 1982 ... 1997 1998 1999]]"},
  };
  for (const auto& [x, text] : cases) EXPECT_EQ(fmt::format("{}", x), text);
}

TEST(Printing, ShowsWhatIsKnownOfATracer) {
  std::ostringstream out;
  const auto f = [&](const Array& x) {
    out << x << ";";
    return sum(x);
  };
  jit(f)(ones(2));
  grad(f)(ones(2));
  EXPECT_EQ(out.str(), "Traced<f32[2]>;Traced<f32[2]> [1. 1.];");
}

TEST(Errors, NameTheLineAndTheShapes) {
  const Array x = zeros({2, 3}), v = zeros(4), unset;
  EXPECT_ERROR(matmul(zeros({128, 784}), zeros({512, 10})),
               "matmul: cannot multiply f32[128,784] by f32[512,10]: 784 != 512");
  EXPECT_ERROR(matmul(zeros({2, 1, 1}), zeros({3, 1, 1})), "the leading axes do not broadcast");
  EXPECT_ERROR(x + v, "add: cannot broadcast f32[2,3] with f32[4]");
  EXPECT_ERROR(x > v, "f32[2,3] with f32[4]");
  EXPECT_ERROR(x && v, "f32[2,3] with f32[4]");
  EXPECT_ERROR(where(v > 0, x, 0), "bool[4]");
  EXPECT_ERROR(x & 1, "takes integers or bools, not f32");
  EXPECT_ERROR(bitcast(x, u8), "u8");
  EXPECT_ERROR(unset + 1, "has no value");
  EXPECT_ERROR(concatenate({x, unset}), "has no value");
  EXPECT_ERROR(x[unset], "has no value");
}

TEST(Errors, OfShapesAndAxes) {
  const Array x = zeros({2, 3}), v = zeros(4);
  EXPECT_ERROR(array({{1, 2}, {3}}), "the rows differ in length");
  EXPECT_ERROR(array({300}, u8), "300 does not fit in u8");
  EXPECT_ERROR(array(std::vector<int>(5), {2, 3}), "cannot give i32[5] the shape [2,3]");
  EXPECT_ERROR(zeros({2, -3}), "the shape [2,-3] has a negative extent");
  EXPECT_ERROR(zeros({1LL << 40, 1LL << 40}), "too large");
  EXPECT_ERROR(arange(0, 1, 0), "the step cannot be 0");
  EXPECT_ERROR(arange(kInf), "has no end");
  EXPECT_ERROR(arange(300, u8), "299 does not fit in u8");
  EXPECT_ERROR(x.reshape({4, -1}), "4 does not divide 6");
  EXPECT_ERROR(sum(x, {.axis = 2}), "sum: f32[2,3] has no axis 2");
  EXPECT_ERROR(sum(x, {.axis = {0, -2}}), "name axis 0 of f32[2,3] twice");
  EXPECT_ERROR(transpose(x, {0}), "[0] is not an order of the 2 axes");
  EXPECT_ERROR(squeeze(x, {.axis = 0}), "does not have extent 1");
  EXPECT_ERROR(broadcast_to(x, {3}), "cannot broadcast f32[2,3] to [3]");
  EXPECT_ERROR(concatenate({x, x.T()}), "cannot join f32[2,3] and f32[3,2]");
  EXPECT_ERROR(stack({x, v}), "cannot stack f32[2,3] and f32[4]");
  EXPECT_ERROR(split(v, 3), "into 3 equal parts");
  EXPECT_ERROR(pad(v, -1), "slice to remove elements");
  EXPECT_ERROR(pad(v, 1, {.mode = "mirror"}), "there is no mode \"mirror\"");
  EXPECT_ERROR(top_k(v, 5), "cannot take 5 elements");
  EXPECT_ERROR(einsum("ij,j", x, v), "\"j\" has extent 4 in f32[4], but 3 before");
  EXPECT_ERROR(einsum("ij->k", x), "\"k\" in the result");
  EXPECT_ERROR(einsum("i", x), "does not match the 2 axes of f32[2,3]");
  EXPECT_ERROR(einsum("i,i", v), "names 2 operands, but 1 were given");
}

TEST(Errors, OfIndices) {
  const Array x = zeros({2, 3});
  EXPECT_ERROR((x[{0, 0, 0}]), "f32[2,3] has 2 axes, too few for 3 indices");
  EXPECT_ERROR((x[{ellipsis, ellipsis}]), "only one ellipsis");
  EXPECT_ERROR(x[slice(0, 1, 0)], "cannot be 0");
  EXPECT_ERROR(x[x], "indices must be integers, not f32[2,3]");
  EXPECT_ERROR(x[bools({1, 0, 1})], "the mask bool[3] does not match f32[2,3]");
  EXPECT_ERROR(x.at(-3).set(1), "index -3 is out of range");
  EXPECT_ERROR(x.at(0).set(zeros(4)), "cannot broadcast f32[4] to [3]");
  EXPECT_ERROR(dynamic_slice(x, {0, 0}, {3, 3}), "does not fit in f32[2,3]");
  EXPECT_ERROR(take_along_axis(x, arange(2), 0), "must have the rank of f32[2,3]");
}

/// The equations that `f` records, other than constants, with their results' shapes.
template <class F>
std::string recorded(const F& f, const Array& x) {
  const ir::Program program = make_ir(f)(x);
  std::string text;
  for (const ir::Equation& equation : program.equations()) {
    if (equation.op.is(ir::kConstant)) continue;
    text += fmt::format("{}{} ", equation.op.name(), program.type(equation.outputs[0]).shape);
  }
  return text;
}

TEST(Programs, HaveNoNeedlessEquations) {
  const Array x = zeros({4, 5});
  EXPECT_EQ(recorded([](const Array& a) { return a.astype(f32).reshape({4, 5})[slice()] * 2; }, x),
            "mul[4,5] ");
  EXPECT_EQ(recorded([](const Array& a) { return pow(a, 4); }, x), "mul[4,5] mul[4,5] ");
  EXPECT_EQ(recorded([](const Array& a) { return einsum("ij,ik->kj", a, a); }, x), "dot[5,5] ");
}

TEST(Programs, EinsumAvoidsLargeIntermediates) {
  const auto chain = [](const Array& a) { return einsum("ij,kj,k->i", a, a, ones(100)); };
  EXPECT_EQ(recorded(chain, zeros({100, 2})), "broadcast[100] dot[2] dot[100] ");
}

}  // namespace
}  // namespace weft::testing
