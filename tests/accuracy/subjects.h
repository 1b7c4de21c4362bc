// The functions that the sweep checks, each beside a reference that shares no code with Weft. A
// subject's name begins with that of the public function, up to a space.
#pragma once

#include <string>
#include <vector>

#include "tests/accuracy/dual.h"
#include "weft/weft.h"

namespace weft::testing {

/// A value, and its slopes in the two arguments.
struct Exact {
  Real value = 0, by_x = 0, by_y = 0;
};

/// How a function of numbers is judged.
enum class Judged : char {
  kByResult,
  /// The result may be that of arguments which are off in their last bits. That is for functions
  /// which cancel near their zeros, or whose steps magnify a rounding.
  kByArguments,
};

struct ElementwiseSubject {
  std::string name;
  Array (*function)(Array x, Array y);
  Exact (*reference)(Real x, Real y);
  Judged judged = Judged::kByResult;
};
std::vector<ElementwiseSubject> elementwise_subjects();

/// What a function of a vector is given, at each magnitude.
enum class Data : char {
  /// Numbers of both signs, which may also cluster far from 0, or have one far above the rest.
  kAny,
  /// The same with one sign, for sums, which cancel otherwise.
  kPositive,
  /// Numbers near 1, at no other magnitude, for products.
  kFactors,
  /// The rows of a square matrix whose ascending diagonal dominates.
  kMatrix,
};

struct ArraySubject {
  std::string name;
  Array (*function)(Array x);
  /// The elements of the result in row-major order.
  Duals (*reference)(const Duals& x);
  Data data = Data::kAny;
  /// Errors in a gradient are relative to its greatest element, or to this if it is greater.
  Real least_slope = 0;
};
std::vector<ArraySubject> array_subjects();
std::vector<ArraySubject> matrix_subjects();

}  // namespace weft::testing
