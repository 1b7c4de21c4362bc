// Reading the user's own ranges: `array` copies any of them, and few results view a `borrow`.

#include <cstddef>
#include <deque>
#include <functional>
#include <iterator>
#include <list>
#include <map>
#include <string>
#include <valarray>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

/// Like a row of a column-major matrix, it has `data()` and `size()`, and yet skips elements.
struct Strided {
  struct Iterator {
    using value_type = double;
    using difference_type = std::ptrdiff_t;
    const double& operator*() const { return (*elements)[position]; }
    Iterator& operator++() { return position += step, *this; }
    bool operator==(const Iterator&) const = default;

    const std::vector<double>* elements;
    std::ptrdiff_t position, step;
  };

  Iterator begin() const { return {&elements, first, step}; }
  Iterator end() const { return {&elements, first + count * step, step}; }
  const double* data() const { return &elements[first]; }
  std::size_t size() const { return count; }

  std::ptrdiff_t first, step, count = 3;
  std::vector<double> elements = {1, 4, 7, 2, 5, 8, 3, 6, 9};
};

TEST(ArrayOfRange, FollowsTheIteratorsAndNotTheDataPointer) {
  EXPECT_TRUE(equals(array(Strided{1, 3}), array({4., 5., 6.})));
  EXPECT_TRUE(equals(array(Strided{0, 4}), array({1., 5., 9.})));
  EXPECT_TRUE(equals(array(Strided{8, -1}), array({9., 6., 3.})));
  EXPECT_TRUE(equals(array(Strided{1, 3}, f32), array({4.f, 5.f, 6.f})));
  EXPECT_TRUE(equals(array(Strided{0, 2, 4}, {2, 2}), array({{1., 7.}, {5., 3.}})));
}

TEST(ArrayOfRange, ReadsTheStandardContainers) {
  EXPECT_TRUE(equals(array(std::list{1, 2}), array({1, 2})));
  EXPECT_TRUE(equals(array(std::deque{1.f, 2.f}), array({1.f, 2.f})));
  EXPECT_TRUE(equals(array(std::valarray{1., 2.}), array({1., 2.})));
  EXPECT_TRUE(equals(array(std::vector{true, false}), array({true, false})));
  EXPECT_EQ(array(std::vector<double>()).type(), (ir::Type{f64, {0}}));
}

TEST(Borrow, RefusesElementsThatAreNotSideBySide) {
  const Strided row{1, 3}, column{3, 1};
  EXPECT_ERROR(borrow(row), "side by side");
  EXPECT_TRUE(equals(borrow(column), array({2., 5., 8.})));
}

using Operations = std::map<std::string, std::function<Array(const Array&)>>;

/// Whether a change to borrowed memory shows in what `operation` has made of it.
bool views(const std::function<Array(const Array&)>& operation) {
  std::vector<float> elements(2, 1.f);
  const Array result = operation(borrow(elements));
  const std::vector<double> before = result.to_vector<double>();
  elements.assign(2, 7.f);
  return result.to_vector<double>() != before;
}

#define OPERATION(...) {#__VA_ARGS__, [](const Array& x) -> Array { return __VA_ARGS__; }}

TEST(Borrow, AnOperationCopiesEvenIfItHasNothingToDo) {
  const Operations operations = {
      OPERATION(array({x})),
      OPERATION(array(x)),
      OPERATION(array(x, {2, 1})),
      OPERATION(concatenate({x})),
      OPERATION(stack({x})),
      OPERATION(x.astype(f32)),
      OPERATION(bitcast(x, f32)),
      OPERATION(x[slice()]),
      OPERATION(x[newaxis]),
      OPERATION(+x),
      OPERATION(x.T()),
      OPERATION(moveaxis(x, 0, 0)),
      OPERATION(broadcast_to(x, {2})),
      OPERATION(full({2}, x)),
      OPERATION(full_like(x, x)),
      OPERATION(tile(x, {1})),
      OPERATION(repeat(x, 1)),
      OPERATION(roll(x, 0)),
      OPERATION(flip(x.reshape({1, 2}), {.axis = 0})),
      OPERATION(pad(x, 0)),
      OPERATION(jvp([](Array y) { return y + 1; }, ones({2}), x).second),
      OPERATION(linearize([](Array y) { return y + 1; }, ones({2})).second(x)),
      OPERATION(vjp([](Array y) { return y + 1; }, ones({2})).second(x)),
      OPERATION(split(x, 1)[0]),
      OPERATION(unstack(x.reshape({1, 2}))[0]),
      OPERATION(meshgrid({x})[0]),
      OPERATION(diff(x, {.n = 0})),
      OPERATION(pow(x, 1)),
      OPERATION(einsum("i->i", x)),
      OPERATION(sum(x, {.axis = Dims()})),
      OPERATION(dynamic_slice(x, {0}, {2})),
      OPERATION(zeros({2}).at(slice()).set(x)),
      OPERATION(tree_ravel(x).first),
      OPERATION(stop_gradient(x)),
      OPERATION(jit([](const Array& v) { return v; })(x)),
      OPERATION(array({x}) * ones({2}, f64)),
  };
  for (const auto& [text, operation] : operations) EXPECT_FALSE(views(operation)) << text;
}

TEST(Borrow, ReshapingKeepsTheView) {
  const Operations operations = {OPERATION(x.reshape({2, 1})), OPERATION(ravel(x)),
                                 OPERATION(squeeze(x)), OPERATION(expand_dims(x, 0))};
  for (const auto& [text, operation] : operations) EXPECT_TRUE(views(operation)) << text;
}

TEST(Borrow, ADefaultFloatDoesNotReadItLater) {
  std::vector<int> counts(100, 3);
  const Array tenths = 0.1 * borrow(counts);
  counts.assign(100, 7);
  EXPECT_TRUE(equals(tenths * ones({}, f64), full({100}, 0.1 * 3, f64)));
}

}  // namespace
}  // namespace weft::testing
