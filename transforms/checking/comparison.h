// Compares two functions of one participant's arrays on samples, for one number of participants,
// and words the error. Internal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weft/transforms/checking/all_participants.h"

namespace weft::detail {

/// What errors call the leaves of a tree: "`w` of the result".
struct TreeName {
  std::string whole;
  std::vector<std::string> paths;

  std::string of_leaf(std::size_t leaf) const;
};

class Comparison {
 public:
  struct Subject {
    const Traced &mine, &reference;
    BatchAxis axis;
    /// The contributions are the elements of the last arguments, one for each of `inputs.paths`.
    TreeName inputs, results;
    std::optional<double> rtol;
    /// Whether a result that is no larger than the rounding of its inputs counts as 0.
    bool ignores_noise = false;
  };

  /// The functions give results of the same types.
  Comparison(Subject subject, std::int64_t runs);

  /// Throws `Error` unless the functions agree. Tolerances go by the largest result so far, so the
  /// first arguments should be ones whose sums do not cancel.
  void check(const Arrays& arguments);

 private:
  Mask right_elements(const Array& actual, const Array& expected, double& scale) const;
  std::string explanation(const Arrays& arguments, const Arrays& results, const Mask& is_right,
                          std::int64_t position) const;

  Subject subject_;
  AllParticipants mine_, reference_;
  /// By result.
  std::vector<double> scales_;
};

}  // namespace weft::detail
