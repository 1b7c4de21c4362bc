// Going back over the steps of a loop that has no bound, in memory that does not grow with them.
// Internal.
//
// Write a step's number in base R. The carries before that step are saved in the slot for the place
// and the value of its last digit that is not 0. In base 10, after 347 steps the slots hold
//
//   0    100 200 300    310 320 330 340    341 ... 347
//
// Going back from 340, the loop runs again from 330 to 339, which refills the slots of the last
// place. So the way back costs one more run of the loop for each digit but the first.
#pragma once

#include <cstdint>
#include <span>

#include "weft/transforms/rules/scan.h"

namespace weft::detail {

class Checkpoints {
 public:
  /// Runs a loop from `start`. Both programs take the carries after what they capture.
  Checkpoints(const Traced& test, Traced step, const Arrays& start);

  /// Runs a scan that has no ys, last step first. Its rows are the carries before each step, and
  /// the operands for them are ignored.
  ScanRunner rewinder() const;

 private:
  /// A loop that has made `steps` steps.
  struct Progress {
    Array steps;
    Arrays carries, slots;
  };

  Array digit_of(const Array& number, int place) const;
  Array slot_of(const Array& steps) const;
  /// The latest step before this one whose carries are still saved.
  Array saved_before(const Array& steps) const;
  Arrays saved(const Arrays& slots, const Array& steps, const Arrays& carries) const;
  Progress advanced(const Progress& start,
                    const std::function<Array(const Progress&)>& goes_on) const;
  Arrays rewind(const ir::Scan& params, const Traced& body, const Arrays& operands) const;

  Traced step_;
  int digit_bits_, places_;
  Progress end_;
};

}  // namespace weft::detail
