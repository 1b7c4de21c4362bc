// A traced function with its arguments, for comparing compiled code with the reference evaluator.
#pragma once

#include <string>

#include "tests/support/expect.h"
#include "weft/core/execute/executable.h"
#include "weft/core/trace/trace.h"

namespace weft::testing {

/// How often a listing has the word.
inline int count_in(const std::string& text, const std::string& word) {
  int found = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1))
    ++found;
  return found;
}

using detail::Arrays;
using Inputs = std::span<const Array>;

/// Values between -1 and 1 with no pattern, made without the compiler.
Array data(const Shape& shape, int seed = 0);

class Case {
 public:
  Case(const detail::FlatFunction& f, const Arrays& arguments);

  detail::Listing listing(const char* target = "cpu") const;
  int kernels(const char* target = "cpu") const { return number_after("kernels: ", target); }
  int planned_bytes() const { return number_after("planned bytes: ", "cpu"); }

  /// Compiles it for the default device, and runs it there.
  Arrays run() const;
  /// Runs once on shared arguments, and once on copies that the program may overwrite. With no
  /// tolerance the match is that of `equals`.
  AssertionResult matches_evaluator(std::optional<Tolerance> tolerance = Tolerance{1e-4,
                                                                                   1e-4}) const;

  const Arrays& inputs() const { return inputs_; }

 private:
  int number_after(const std::string& label, const char* target) const;
  Arrays evaluated() const;

  detail::Traced traced_;
  Arrays inputs_;
};

// Functions that the tests of both back ends compile.

Arrays softmax(Inputs x);
/// Of (x, gain, target), for x and the gain.
Arrays layer_norm_gradients(Inputs inputs);
/// One step of the heat equation.
Array diffuse(const Array& u);

}  // namespace weft::testing
