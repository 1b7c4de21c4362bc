// What eager code allocates and compiles.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "tests/support/expect.h"
#include "weft/core/execute/executable.h"
#include "weft/runtime/buffer.h"

namespace weft::testing {
namespace {

constexpr int kRows = 160, kColumns = 256, kSize = kRows * kColumns;

std::int64_t bytes_allocated_by(const std::function<void()>& work) {
  const std::int64_t before = runtime::allocated_bytes();
  work();
  return runtime::allocated_bytes() - before;
}

std::int64_t compiles_of(const std::function<void()>& work) {
  const std::int64_t before = detail::compile_count();
  work();
  return detail::compile_count() - before;
}

/// Numbers from 0 to 100, in no order.
std::vector<int> scrambled(int count) {
  std::vector<int> numbers(count);
  for (int i = 0; i < count; ++i) numbers[i] = (i * 37 + i / 256) % 101;
  return numbers;
}

Array matrix(DType dtype) { return array(scrambled(kSize), {kRows, kColumns}).astype(dtype); }

void expect_memory_of_compiled_form(const char* text, const std::function<Array(Array)>& f,
                                    const Array& x) {
  SCOPED_TRACE(text + (" of " + format_as(x.type())));
  Array eager, compiled;
  const std::int64_t limit = bytes_allocated_by([&] { compiled = jit(f)(x); });
  // The slack is under a byte for each element.
  EXPECT_LE(bytes_allocated_by([&] { eager = f(x); }), limit + kSize / 4);
  EXPECT_TRUE(is_close(eager, compiled, {.rtol = 1e-4, .atol = 1e-5}));
}

#define EXPECT_NO_MORE_THAN_COMPILED(expression) \
  expect_memory_of_compiled_form(#expression, [&](Array x) { return expression; }, operand)

TEST(EagerMemory, OfReductionsIsThatOfTheirCompiledForms) {
  for (const Array& operand : {matrix(u8), matrix(bf16), matrix(f32)}) {
    EXPECT_NO_MORE_THAN_COMPILED(argmax(x));
    EXPECT_NO_MORE_THAN_COMPILED(argmin(x, {.axis = 0}));
    EXPECT_NO_MORE_THAN_COMPILED(any(x));
    EXPECT_NO_MORE_THAN_COMPILED(sum(x, {.axis = 1}));
    EXPECT_NO_MORE_THAN_COMPILED(mean(x));
    EXPECT_NO_MORE_THAN_COMPILED(stddev(x));
    EXPECT_NO_MORE_THAN_COMPILED(logsumexp(x, {.axis = 1}));
    EXPECT_NO_MORE_THAN_COMPILED(cumsum(x, {.axis = 0}));
    EXPECT_NO_MORE_THAN_COMPILED(linalg::norm(x));
  }
}

TEST(EagerMemory, OfElementwiseFunctionsIsThatOfTheirCompiledForms) {
  for (const Array& operand : {matrix(i8), matrix(f32)}) {
    EXPECT_NO_MORE_THAN_COMPILED(x * 0.5);
    EXPECT_NO_MORE_THAN_COMPILED(x < 0.5);
    EXPECT_NO_MORE_THAN_COMPILED(x % 7);
    EXPECT_NO_MORE_THAN_COMPILED(pow(x, 3));
    EXPECT_NO_MORE_THAN_COMPILED(clip(x, 3, 9));
    EXPECT_NO_MORE_THAN_COMPILED(where(x, x, 2));
    EXPECT_NO_MORE_THAN_COMPILED(isclose(x, 5));
    EXPECT_NO_MORE_THAN_COMPILED(nn::gelu(x));
    EXPECT_NO_MORE_THAN_COMPILED(nn::softmax(x));
    EXPECT_NO_MORE_THAN_COMPILED(nn::layer_norm(x));
  }
  // A default f32 result would keep the masks of these for its recipe.
  for (const Array& operand : {matrix(f16), matrix(f64)}) {
    EXPECT_NO_MORE_THAN_COMPILED(logaddexp(x, 1));
    EXPECT_NO_MORE_THAN_COMPILED(nn::dropout(random::key(0), x, 0.5));
  }
}

TEST(EagerMemory, OfMakingAndMovingElementsIsThatOfTheCompiledForms) {
  const Array operand = matrix(i32), table = arange(101, f32);
  const Array order = flip(arange(kColumns));
  EXPECT_NO_MORE_THAN_COMPILED(linspace(0, 1, x.size(), f32));
  EXPECT_NO_MORE_THAN_COMPILED(eye(x.shape(1), u8));
  EXPECT_NO_MORE_THAN_COMPILED(tril(x));
  EXPECT_NO_MORE_THAN_COMPILED(diff(x));
  EXPECT_NO_MORE_THAN_COMPILED(roll(x, {3, 5}, {.axis = {0, 1}}));
  EXPECT_NO_MORE_THAN_COMPILED(pad(x, 2, {.mode = "reflect"}));
  EXPECT_NO_MORE_THAN_COMPILED(table[x]);
  EXPECT_NO_MORE_THAN_COMPILED((x[{slice(), order}]));
  EXPECT_NO_MORE_THAN_COMPILED(take(table, x));
  EXPECT_NO_MORE_THAN_COMPILED(table.at(x).add(1));
  EXPECT_NO_MORE_THAN_COMPILED(x.at({slice(), slice(none, none, 2)}).set(0));
  EXPECT_NO_MORE_THAN_COMPILED(searchsorted(table, x));
  EXPECT_NO_MORE_THAN_COMPILED(interp(x, table, table));
  EXPECT_NO_MORE_THAN_COMPILED(nn::one_hot(x, 4));
  EXPECT_NO_MORE_THAN_COMPILED(random::normal(random::key(0), x.shape()));
  EXPECT_NO_MORE_THAN_COMPILED(random::categorical(random::key(0), x));
}

TEST(EagerMemory, OfArgmaxIsLessThanItsOperand) {
  std::vector<std::uint8_t> bytes(1 << 18, 7);
  bytes[123'456] = bytes[200'000] = 9;
  const Array x = array(bytes);
  EXPECT_LT(bytes_allocated_by([&] { EXPECT_EQ(argmax(x).item<int>(), 123'456); }), 1 << 14);
}

TEST(EagerResults, AreCompleteWhenTheFunctionReturns) {
  std::vector<float> numbers(kSize, 2);
  const Array borrowed = borrow(numbers, {kSize});
  const Array squares = square(borrowed), tail = borrowed[slice(1, none)];
  std::ranges::fill(numbers, 0);
  std::thread([&] {
    EXPECT_EQ(squares.to_vector<float>(), std::vector<float>(kSize, 4));
    EXPECT_EQ(tail.to_vector<float>(), std::vector<float>(kSize - 1, 2));
  }).join();
}

TEST(EagerResults, AreCompleteWhenATransformationCallsTheUser) {
  const Array x = matrix(f32);
  vmap(
      [](Array column) {
        EXPECT_EQ(bytes_allocated_by([] { array(1) + 1; }), 0);
        return column;
      },
      {.in_axes = 1})(x);
}

TEST(EagerResults, AreNotComputedByAFunctionThatThrows) {
  const Array x = matrix(u8), wrong = array({1, 2, 3});
  EXPECT_EQ(compiles_of([&] { EXPECT_ERROR(clip(x, 0.5, wrong), "broadcast"); }), 0);
  EXPECT_EQ(max(x).item<int>(), 100);
}

TEST(EagerResults, ThatDoNotFitInMemoryKeepNoOperandAlive) {
  Array x = ravel(matrix(f32));
  const std::weak_ptr<const detail::Node> elements = detail::Access::node(x);
  EXPECT_ERROR(broadcast_to(x, {std::int64_t{1} << 31, kSize}), "out of memory");
  x = Array();
  EXPECT_TRUE(elements.expired());
}

TEST(EagerResults, ThatDoNotFitInMemoryKeepNoRecipeAlive) {
  Array integers = array({1, 2, 3});
  const std::weak_ptr<const detail::Node> elements = detail::Access::node(integers);
  EXPECT_ERROR(broadcast_to(integers * 0.5, {std::int64_t{1} << 45, 3}), "out of memory");
  integers = Array();
  EXPECT_TRUE(elements.expired());
}

TEST(EagerResults, ThatDoNotFitInMemoryAreDestroyedWithTheirTree) {
  Array x = array({1, 2, 3});
  const std::weak_ptr<const detail::Node> elements = detail::Access::node(x);
  const auto with_too_much = [&] {
    return std::vector{x, broadcast_to(x, {std::int64_t{1} << 45, 3})};
  };
  EXPECT_ERROR(detail::public_call("test", Location::current(), with_too_much), "out of memory");
  x = Array();
  EXPECT_TRUE(elements.expired());
}

TEST(EagerResults, OfAChainTooLongForOneProgramAreRight) {
  const std::vector<Array> leaves(300, full({100, 100}, 0.5f, f32));
  EXPECT_NEAR(optim::global_norm(leaves).item<double>(), std::sqrt(300 * 2500.), 1e-2);
}

/// Numbers that happen to be equal are one input, so a few trips may differ from the rest.
void expect_few_compiles(const char* text, const std::function<Array(int)>& trip) {
  trip(24);
  const auto loop = [&] {
    for (int i = 1; i < 24; ++i) trip(i);
  };
  EXPECT_LE(compiles_of(loop), 3) << text;
}

#define EXPECT_FEW_COMPILES(expression) \
  expect_few_compiles(#expression, [&](int i) { return expression; })

TEST(EagerLoops, DoNotCompileForEachOffset) {
  const Array x = matrix(f32), order = flip(arange(kRows)), row = x[0];
  EXPECT_FEW_COMPILES(x[i]);
  EXPECT_FEW_COMPILES((x[{slice(), i}]));
  EXPECT_FEW_COMPILES((x[{slice(), slice(i, i + 100)}]));
  EXPECT_FEW_COMPILES((x[{slice(), slice(i + 200, i, -2)}]));
  EXPECT_FEW_COMPILES((x[{order, slice(i, i + 100)}]));
  EXPECT_FEW_COMPILES(x.at(i).set(row));
  EXPECT_FEW_COMPILES(x.at({slice(), slice(i, i + 100)}).add(i));
  EXPECT_FEW_COMPILES(pad(x, {i, 30 - i}));
  EXPECT_FEW_COMPILES(pad(x, {{0, 0}, {i, 30 - i}}, {.mode = "edge"}));
  EXPECT_FEW_COMPILES(pad(x, {{0, 0}, {i, 30 - i}}, {.mode = "reflect"}));
  EXPECT_FEW_COMPILES(roll(x, i));
  EXPECT_FEW_COMPILES(roll(x, {i, -i}, {.axis = {0, 1}}));
  EXPECT_FEW_COMPILES(triu(x, i));
  EXPECT_FEW_COMPILES(vmap([=](Array v) { return roll(v, i); })(x));
}

TEST(EagerLoops, DoNotCompileForEachNumber) {
  const Array x = matrix(f32), key = random::key(0);
  EXPECT_FEW_COMPILES(clip(x, i, 2.5 * i));
  EXPECT_FEW_COMPILES(arange(i, i + kSize));
  EXPECT_FEW_COMPILES(linspace(0, i, kSize));
  EXPECT_FEW_COMPILES(random::uniform(key, {kSize}, {.minval = -i, .maxval = i}));
  EXPECT_FEW_COMPILES(random::randint(key, {kSize}, 0, i));
  EXPECT_FEW_COMPILES(nn::dropout(key, x, 0.01 * i));
}

TEST(EagerLoops, DoNotCompileForEachOffsetOfAGradient) {
  const Array x = matrix(f64);
  EXPECT_FEW_COMPILES(grad([=](Array v) { return sum(v[i]); })(x));
  EXPECT_FEW_COMPILES(grad([=](Array v) { return sum(v[{slice(), i}]); })(x));
  EXPECT_FEW_COMPILES(grad([=](Array v) { return sum(v[{slice(), slice(i + 200, i, -2)}]); })(x));
}

TEST(EagerLoops, DoNotCompileForEachLeaf) {
  const std::vector<Array> leaves(40, matrix(f32));
  const auto adam = optim::adam(1e-3);
  const auto state = adam.init(leaves);
  EXPECT_LE(compiles_of([&] { adam.update(leaves, leaves, state); }), 6);
}

TEST(EagerLoops, ReadTheRightElementsAtEachOffset) {
  const std::vector<int> numbers = scrambled(kSize);
  const Array x = matrix(i32);
  const auto table = [](int rows, int columns, const std::function<int(int, int)>& element) {
    std::vector<int> elements(static_cast<std::size_t>(rows) * columns);
    for (int i = 0; i < rows * columns; ++i) elements[i] = element(i / columns, i % columns);
    return array(elements, {rows, columns});
  };
  const auto at = [&](int row, int column) { return numbers[row * kColumns + column]; };
  EXPECT_TRUE(equals(x[{slice(), slice(203, 3, -2)}],
                     table(kRows, 100, [&](int r, int c) { return at(r, 203 - 2 * c); })));
  EXPECT_TRUE(equals(x[{flip(arange(kRows)), slice(7, 107)}],
                     table(kRows, 100, [&](int r, int c) { return at(kRows - 1 - r, 7 + c); })));
  EXPECT_TRUE(equals(roll(x, {-3, -5}, {.axis = {0, 1}}), table(kRows, kColumns, [&](int r, int c) {
                       return at((r + 3) % kRows, (c + 5) % kColumns);
                     })));
  for (const char* mode : {"edge", "reflect", "symmetric", "wrap"}) {
    const auto padded = [=](Array y) { return pad(y, {{3, 0}, {5, 7}}, {.mode = mode}); };
    EXPECT_TRUE(equals(padded(x), jit(padded)(x))) << mode;
  }
  EXPECT_TRUE(equals(pad(x, {2, 0}, {.constant_values = -1}),
                     table(kRows + 2, kColumns + 2,
                           [&](int r, int c) { return r < 2 || c < 2 ? -1 : at(r - 2, c - 2); })));
}

TEST(Executables, AreMostlyFoundAgainByALoopOverSlightlyTooMany) {
  constexpr int kCount = 1100;
  const auto find_all = [] {
    for (int i = 0; i < kCount; ++i) detail::compile(make_ir([=](Array x) { return x + i; })(1));
  };
  find_all();
  EXPECT_LT(compiles_of(find_all), kCount / 2);
}

TEST(NestedVectors, TakeOneBuffer) {
  const std::vector<int> numbers = scrambled(kColumns);
  const std::vector<float> row(numbers.begin(), numbers.end());
  const std::vector<std::vector<std::vector<float>>> nested(4, std::vector(8, row));
  for (const DType dtype : {f32, f64, i16}) {
    const std::int64_t before = runtime::allocation_count();
    const Array x = array(nested, dtype);
    EXPECT_EQ(runtime::allocation_count() - before, 1);
    EXPECT_TRUE(equals(x, broadcast_to(array(numbers).astype(dtype), {4, 8, kColumns})));
  }
}

TEST(NestedVectors, AreCheckedLikeNestedBraces) {
  using Rows = std::vector<std::vector<int>>;
  EXPECT_ERROR(array(Rows{{1, 2}, {3}}), "the rows differ in length");
  EXPECT_ERROR(array(Rows{{}, {3}}), "the rows differ in length");
  EXPECT_ERROR(array(Rows{{1, 2}, {3, 300}}, u8), "300 does not fit in u8");
  EXPECT_EQ(array(Rows(3)).shape(), Shape({3, 0}));
  const std::vector<std::vector<bool>> flags{{true, false}, {false, true}};
  EXPECT_TRUE(equals(array(flags), eye(2, bool_)));
  EXPECT_TRUE(
      equals(array({std::vector{1, 2}, std::vector{.5f, 4.f}}), array({{1.f, 2.f}, {.5f, 4.f}})));
  EXPECT_TRUE(equals(array({std::vector{1, 2}, array({3, 4}, u8)}), array({{1, 2}, {3, 4}}, u8)));
}

}  // namespace
}  // namespace weft::testing
