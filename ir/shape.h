// Short lists of integers: shapes, axes, strides.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace weft {

namespace detail {
/// Any integer, so that `{v.size(), 3}` is not a narrowing conversion.
struct AnyInteger {
  template <std::integral T>
  constexpr AnyInteger(T integer) : value(static_cast<std::int64_t>(integer)) {}
  std::int64_t value;
};
}  // namespace detail

/// A vector of integers that needs no allocation at the ranks that most arrays have.
class Dims {
 public:
  using value_type = std::int64_t;
  using const_iterator = const std::int64_t*;

  Dims() = default;
  template <std::integral T>
  Dims(T only) {
    push_back(static_cast<std::int64_t>(only));
  }
  Dims(std::initializer_list<detail::AnyInteger> list) {
    for (const detail::AnyInteger item : list) push_back(item.value);
  }
  template <std::integral T>
  Dims(const std::vector<T>& list) {
    for (const T item : list) push_back(static_cast<std::int64_t>(item));
  }

  /// `count` copies of `value`.
  static Dims filled(int count, std::int64_t value);
  /// first, first + 1, ..., last - 1.
  static Dims range(int first, int last);

  int size() const { return spilled_.empty() ? inline_size_ : static_cast<int>(spilled_.size()); }
  bool empty() const { return size() == 0; }
  const std::int64_t* begin() const { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  const std::int64_t* end() const { return begin() + size(); }
  std::int64_t* begin() { return spilled_.empty() ? inline_.data() : spilled_.data(); }
  std::int64_t* end() { return begin() + size(); }
  std::int64_t operator[](std::int64_t i) const { return begin()[i]; }
  std::int64_t& operator[](std::int64_t i) { return begin()[i]; }
  std::int64_t back() const { return end()[-1]; }
  void push_back(std::int64_t value);

  friend bool operator==(const Dims& a, const Dims& b) {
    // With no predicate this would call memcmp, which is slower for so few.
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [](std::int64_t x, std::int64_t y) { return x == y; });
  }

 private:
  std::array<std::int64_t, 5> inline_{};
  int inline_size_ = 0;
  std::vector<std::int64_t> spilled_;
};

using Shape = Dims;

/// The list as text, such as "[2,3]". It also lets fmt print a shape.
std::string format_as(const Dims& dims);
std::ostream& operator<<(std::ostream& out, const Dims& dims);

}  // namespace weft
