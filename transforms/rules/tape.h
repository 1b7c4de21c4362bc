// A scan that stops when a test fails, and a second one that goes back over its steps. Internal.
//
// There is room for the ys of `max_steps` steps, but only those that run are written or read.
#pragma once

#include <cstdint>

#include "weft/transforms/rules/scan.h"

namespace weft::detail {

/// One row at an index that is in range, and the array with that row replaced.
Array read_row(const Array& rows, const Array& index);
Array write_row(const Array& rows, const Array& index, const Array& row);

class Tape {
 public:
  explicit Tape(std::int64_t max_steps) : max_steps_(max_steps) {}

  /// Runs a scan that has only carries and ys, while `test` holds for the carries.
  ScanRunner recorder(Traced test);
  /// Runs a scan that has no ys, over the rows that were recorded, last first.
  ScanRunner rewinder() const;

 private:
  Arrays record(const Traced& test, const Traced& body, const Arrays& init);
  Arrays rewind(const ir::Scan& params, const Traced& body, const Arrays& operands) const;
  Arrays run_loop(const FlatFunction& test, const FlatFunction& step, const Arrays& start) const;

  std::int64_t max_steps_;
  Array steps_taken_;
};

}  // namespace weft::detail
