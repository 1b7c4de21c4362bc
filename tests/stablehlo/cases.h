// Programs to export, with inputs and the results that Weft gives. export_test.cc runs their
// prepared programs on the evaluator, and check.sh runs their text on XLA.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/random/checks.h"
#include "tests/support/expect.h"

namespace weft::testing {

struct ExportCase {
  std::string name;
  ir::Program program;
  std::vector<Array> inputs, expected;
  /// For each result.
  std::vector<Tolerance> tolerances;
  /// Whether -0 and 0 count as different.
  bool has_signed_zeros = false;
  std::string target = "cpu";
};

/// Consecutive seeds go through the flavours, complex numbers and gradients.
ExportCase random_case(std::uint64_t seed);
/// One for each elementwise primitive, with the edge values of all its dtypes.
std::vector<ExportCase> elementwise_cases();
/// What random programs meet too seldom or never: bad indices and matrices, solvers, failed checks.
std::vector<ExportCase> edge_cases();

Fault fault_in(const std::vector<Array>& results, const ExportCase& subject);

}  // namespace weft::testing
