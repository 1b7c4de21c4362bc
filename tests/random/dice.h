// Random choices that depend on the seed alone. The standard distributions differ between
// libraries.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <utility>

namespace weft::testing {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  /// Both ends are included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  int below(std::int64_t count) { return static_cast<int>(between(0, count - 1)); }
  /// In [0, 1).
  double fraction() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  bool chance(double probability) { return fraction() < probability; }

  template <class Range>
  auto one_of(const Range& choices) {
    return *(std::begin(choices) + below(std::ssize(choices)));
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  template <class List>
  List shuffled(List list) {
    for (auto i = std::ssize(list) - 1; i > 0; --i) std::swap(list[i], list[between(0, i)]);
    return list;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace weft::testing
