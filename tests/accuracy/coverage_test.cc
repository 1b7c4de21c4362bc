// A new public function of real numbers must join the sweep.
#include <fstream>
#include <regex>
#include <set>
#include <string>

#include <gtest/gtest.h>

#include "tests/accuracy/subjects.h"

namespace weft::testing {
namespace {

/// These give or take only integers and bools, only move elements, or are random.
const std::set<std::string> kWithoutRounding = {
    "where",       "isnan",          "isinf",         "isfinite",    "signbit",       "equal",
    "not_equal",   "less",           "less_equal",    "greater",     "greater_equal", "logical_not",
    "logical_and", "logical_or",     "logical_xor",   "isclose",     "bitwise_not",   "bitwise_and",
    "bitwise_or",  "bitwise_xor",    "left_shift",    "right_shift", "bitcast",       "any",
    "all",         "argmax",         "argmin",        "argsort",     "searchsorted",  "one_hot",
    "dropout",     "xavier_uniform", "xavier_normal", "he_uniform",  "he_normal"};

/// These are for complex numbers, and tests/transforms/complex_test.cc checks them.
const std::set<std::string> kForComplex = {"to_complex", "real", "imag", "conj", "angle", "vdot"};

template <class Subjects>
void add_names(std::set<std::string>& names, const Subjects& subjects) {
  for (const auto& subject : subjects) names.insert(subject.name.substr(0, subject.name.find(' ')));
}

TEST(Sweep, HasASubjectForEveryPublicFunction) {
  std::set<std::string> known = kWithoutRounding;
  known.insert(kForComplex.begin(), kForComplex.end());
  add_names(known, elementwise_subjects());
  add_names(known, array_subjects());
  add_names(known, matrix_subjects());

  const std::regex declaration(R"(^(?:Array|std::pair<Array, \w+>) (\w+)\()");
  for (const char* path : {"core/ops/elementwise.h", "core/ops/order.h", "core/ops/products.h",
                           "core/ops/reduce.h", "library/linalg.h", "library/nn.h"}) {
    std::ifstream header(path);
    int count = 0;
    for (std::string line; std::getline(header, line);) {
      std::smatch match;
      if (!std::regex_search(line, match, declaration)) continue;
      ++count;
      EXPECT_TRUE(known.contains(match[1])) << match[1] << " of " << path << " is not swept";
    }
    EXPECT_GT(count, 0) << path;
  }
}

}  // namespace
}  // namespace weft::testing
