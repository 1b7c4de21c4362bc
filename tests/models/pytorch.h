// What the comparisons with PyTorch share.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <iostream>
#include <string>
#include <string_view>
#include <utility>

#include <weft/weft.h>

namespace weft::testing {

/// As PyTorch stores it, with a row for each output.
struct Linear {
  Array weight, bias;

  Array operator()(const Array& x) const { return matmul(x, weight.T()) + bias; }
};

/// The text with each first part of a pair replaced by the second, in turn.
inline std::string replaced(
    std::string text, std::initializer_list<std::pair<std::string_view, std::string_view>> pairs) {
  for (const auto& [from, to] : pairs) {
    if (const auto at = text.find(from); at != std::string::npos) text.replace(at, from.size(), to);
  }
  return text;
}

/// To 1e-5 of the largest element, or of 1.
inline bool agrees(std::string_view what, const Array& actual, const Array& expected) {
  const double difference = max(abs(actual - expected)).item<double>();
  const double largest = max(abs(expected)).item<double>();
  const bool is_close =
      actual.type() == expected.type() && difference <= 1e-5 * std::max(largest, 1.0);
  std::cout << (is_close ? "ok      " : "FAILED  ") << what << ": up to " << largest
            << ", and at most " << difference << " from PyTorch\n";
  return is_close;
}

}  // namespace weft::testing
