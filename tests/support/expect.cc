#include "tests/support/expect.h"

#include <cmath>
#include <complex>
#include <string>

namespace weft::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;

/// The same type, and `matches(actual, expected)` for each pair of elements, read as `T`.
template <class T, class Matches>
AssertionResult compare(const Array& actual, const Array& expected, const Matches& matches) {
  if (actual.type() != expected.type()) {
    return AssertionFailure() << "got " << actual.type() << " " << actual << "\nexpected "
                              << expected.type() << " " << expected;
  }
  const std::vector<T> got = actual.to_vector<T>(), wanted = expected.to_vector<T>();
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!matches(got[i], wanted[i])) {
      return AssertionFailure() << "element " << i << " of " << actual.type() << " is " << got[i]
                                << ", not " << wanted[i] << "\ngot " << actual << "\nexpected "
                                << expected;
    }
  }
  return AssertionSuccess();
}

using Complex = std::complex<double>;

bool is_same(double a, double b) {
  return std::isnan(b) ? std::isnan(a) : a == b && std::signbit(a) == std::signbit(b);
}

bool has_same_parts(Complex a, Complex b) {
  return is_same(a.real(), b.real()) && is_same(a.imag(), b.imag());
}

}  // namespace

AssertionResult equals(const Array& actual, const Array& expected) {
  if (is_complex(expected.dtype())) return compare<Complex>(actual, expected, has_same_parts);
  if (expected.dtype() == u64) return compare<std::uint64_t>(actual, expected, std::equal_to());
  if (!is_float(expected.dtype())) return compare<std::int64_t>(actual, expected, std::equal_to());
  return compare<double>(actual, expected, is_same);
}

AssertionResult is_close(const Array& actual, const Array& expected, Tolerance tolerance) {
  if (is_complex(expected.dtype())) {
    return compare<Complex>(actual, expected, [&](Complex a, Complex b) {
      return has_same_parts(a, b) ||
             std::abs(a - b) <= tolerance.atol + tolerance.rtol * std::abs(b);
    });
  }
  if (!is_float(expected.dtype())) return equals(actual, expected);
  return compare<double>(actual, expected, [&](double a, double b) {
    if (!std::isfinite(b)) return std::isnan(b) ? std::isnan(a) : a == b;
    return std::abs(a - b) <= tolerance.atol + tolerance.rtol * std::abs(b);
  });
}

AssertionResult throws(const std::function<void()>& f, std::string_view text,
                       std::optional<Location> line) {
  try {
    f();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    std::string place;
    if (line) {
      const std::string path = line->file_name();
      place = path.substr(path.rfind('/') + 1) + ":" + std::to_string(line->line()) + ":";
    }
    for (const std::string_view part : {text, std::string_view(place)}) {
      if (message.find(part) == std::string_view::npos) {
        return AssertionFailure() << "the message lacks \"" << part << "\": " << message;
      }
    }
    return AssertionSuccess();
  }
  return AssertionFailure() << "nothing was thrown";
}

AssertionResult gives(const ArrayFunction& f, const std::vector<Array>& arguments,
                      const Array& expected, std::optional<Tolerance> tolerance) {
  const std::pair<const char*, Array> results[] = {
      {"eager", f(arguments)},
      {"compiled", jit([&](const std::vector<Array>& x) { return f(x); })(arguments)},
  };
  for (const auto& [mode, result] : results) {
    AssertionResult outcome =
        tolerance ? is_close(result, expected, *tolerance) : equals(result, expected);
    if (!outcome) return outcome << "\n(" << mode << ")";
  }
  return AssertionSuccess();
}

void expect_gives(const char* text, Expression expression, const Array& expected,
                  std::optional<Tolerance> tolerance, Location location) {
  std::string failure;
  try {
    const AssertionResult outcome = gives(expression, {}, expected, tolerance);
    if (outcome) return;
    failure = outcome.message();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  ADD_FAILURE_AT(location.file_name(), static_cast<int>(location.line())) << text << "\n"
                                                                          << failure;
}

}  // namespace weft::testing
