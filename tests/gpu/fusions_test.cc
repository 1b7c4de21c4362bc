// Random mixtures of the GPU's kernel shapes, at sizes that need teams, vectors, tiles and parts.
// Integers wrap, so every order of summation has to give the evaluator's bits. WEFT_SEEDS=a:b picks
// the programs.
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "tests/lowering/program_case.h"
#include "weft/ir/dims.h"

namespace weft::testing {
namespace {

class Mixer {
 public:
  explicit Mixer(int seed) : random_(seed) {}

  Arrays arguments() {
    constexpr std::int64_t kExtents[] = {1,  2,  3,   4,   8,    17,   32,
                                         36, 64, 130, 256, 1028, 9000, 33'000};
    Shape shape;
    do {
      shape = {pick(kExtents), pick(kExtents), pick(kExtents)};
    } while (ir::product(shape) < 500 || ir::product(shape) > 80'000);
    const Shape turned = {shape[0], shape[2], shape[1]};
    return {noise(shape), noise(shape), noise(turned), noise({1, 1, shape[2]}),
            noise({shape[0], shape[1], 1})};
  }

  Arrays program(Inputs inputs) {
    values_.assign(inputs.begin(), inputs.end());
    values_[2] = transpose(values_[2], {0, 2, 1});
    for (int steps = 2 + below(7); steps > 0; --steps) values_.push_back(step(recent()));
    Arrays results = {values_.back(), recent(), recent()};
    if (below(3) == 0) results.push_back(transpose(recent(), {2, 0, 1}));
    return results;
  }

 private:
  int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }
  template <class Choices>
  auto pick(const Choices& choices) -> decltype(choices[0]) {
    return choices[below(std::ssize(choices))];
  }
  Array recent() { return below(2) == 0 ? pick(values_) : values_.end()[-1 - below(2)]; }

  Array noise(const Shape& shape) {
    std::vector<std::int32_t> elements(ir::product(shape));
    for (std::int32_t& element : elements) element = below(200) - 100;
    return array(elements, shape);
  }

  Dims some_axes() {
    Dims axes;
    const int chosen = 1 + below(7);
    for (int axis = 0; axis < 3; ++axis) {
      if ((chosen >> axis & 1) != 0) axes.push_back(axis);
    }
    return axes;
  }

  /// Every result broadcasts against all earlier values.
  Array step(const Array& x) {
    constexpr DType kWidths[] = {i8, i16, i64};
    const int axis = below(3);
    const std::int64_t extent = x.shape()[axis];
    switch (below(14)) {
      case 0:
      case 1:
        return sum(x, {.axis = some_axes(), .keepdims = true});
      case 2:
        return x - max(x, {.axis = some_axes(), .keepdims = true});
      case 3:
        return x + sum(x * recent(), {.axis = axis, .keepdims = true});
      case 4:
        return cumsum(x, {.axis = axis, .reverse = below(2) == 0});
      case 5:
        return below(2) == 0 ? flip(x, {.axis = axis}) : roll(x, below(9), {.axis = axis});
      case 6:
        return min(x.astype(pick(kWidths)), {.axis = axis, .keepdims = true}).astype(i32);
      case 7:
        return take(x, noise({extent}), {.axis = axis, .mode = "clip"});
      case 8:
        return x.at(noise({x.shape()[0]}) % 5).add(x * 3);
      case 9:
        return x.T().reshape(x.shape());
      case 10:
        return argmax(x, {.axis = axis, .keepdims = true});
      default:
        return x * recent() + 1;
    }
  }

  std::mt19937 random_;
  Arrays values_;
};

TEST(Fusions, RandomMixturesEqualTheEvaluator) {
  const char* setting = std::getenv("WEFT_SEEDS");
  const std::string seeds = setting ? setting : "0:40";
  const int end = std::stoi(seeds.substr(seeds.find(':') + 1));
  for (int seed = std::stoi(seeds); seed < end; ++seed) {
    Mixer mixer(seed);
    const Case mixture([&](Inputs x) { return mixer.program(x); }, mixer.arguments());
    SCOPED_TRACE("seed " + std::to_string(seed));
    EXPECT_NO_THROW(EXPECT_TRUE(mixture.matches_evaluator(std::nullopt)));
  }
}

}  // namespace
}  // namespace weft::testing
