// Assertions about arrays and errors:
//
//   EXPECT_TRUE(equals(x + 1, array({2, 3})));
//   EXPECT_TRUE(gives([](Array x) { return x + 1; }, {x}, array({2, 3})));   // Eager and compiled.
//   EXPECT_GIVES(x + 1, array({2, 3}));                                      // The same.
//   EXPECT_ERROR(matmul(a, b), "3 != 4");
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "weft/weft.h"

namespace weft::testing {

using ::testing::AssertionResult;

/// An element passes if |actual - expected| <= atol + rtol * |expected|.
struct Tolerance {
  double rtol = 1e-5;
  double atol = 1e-6;
};
inline constexpr Tolerance kClose, kClose64{.rtol = 1e-12, .atol = 1e-13};

/// The same dtype, shape and elements. NaN equals NaN, and -0 is not 0.
AssertionResult equals(const Array& actual, const Array& expected);
/// The same dtype and shape, and elements within the tolerance. NaN is close to NaN.
AssertionResult is_close(const Array& actual, const Array& expected, Tolerance tolerance = {});

/// `f` throws `Error`, and the message contains `text`. If `line` is given, it names that too.
AssertionResult throws(const std::function<void()>& f, std::string_view text,
                       std::optional<Location> line = {});

/// The statement, which must fit on one line, throws an `Error` that names this line and has
/// `text`.
#define EXPECT_ERROR(statement, text) \
  EXPECT_TRUE(                        \
      ::weft::testing::throws([&] { (void)(statement); }, text, ::weft::Location::current()))

/// Skips the case on a machine with fewer GPUs.
#define NEEDS_DEVICES(count) \
  if (::weft::local_device_count() < (count)) GTEST_SKIP() << "it needs " #count " devices"

/// A function of up to four arrays.
class ArrayFunction {
 public:
  template <class F = Array (*)(Operand)>
  ArrayFunction(F f) : call_([f](std::span<const Array> x) { return call<0>(f, x); }) {}
  Array operator()(std::span<const Array> arguments) const { return call_(arguments); }

 private:
  template <std::size_t kCount, class F, class... Taken>
  static Array call(const F& f, std::span<const Array> x, const Taken&... taken) {
    if constexpr (detail::takes<F, const Taken&...>()) {
      return f(taken...);
    } else {
      static_assert(kCount < 4);
      return call<kCount + 1>(f, x, taken..., x[kCount]);
    }
  }

  std::function<Array(std::span<const Array>)> call_;
};

/// `f(arguments...)` is `expected`, eagerly and compiled. With no tolerance the match is that of
/// `equals`.
AssertionResult gives(const ArrayFunction& f, const std::vector<Array>& arguments,
                      const Array& expected, std::optional<Tolerance> tolerance = {});

/// A reference to a lambda with no parameters. It compiles much faster than a `std::function`.
class Expression {
 public:
  template <class F>
  explicit Expression(const F& f)
      : lambda_(&f),
        call_([](const void* lambda) -> Array { return (*static_cast<const F*>(lambda))(); }) {}
  Array operator()() const { return call_(lambda_); }

 private:
  const void* lambda_;
  Array (*call_)(const void*);
};

void expect_gives(const char* text, Expression expression, const Array& expected,
                  std::optional<Tolerance> tolerance = {}, Location location = Location::current());

/// `gives` for an expression. The arrays that it uses become arguments of the compiled program.
#define EXPECT_GIVES(expression, ...) \
  ::weft::testing::expect_gives(      \
      #expression, ::weft::testing::Expression([&] { return expression; }), __VA_ARGS__)

}  // namespace weft::testing
