// Labels while they are being worked out: every axis starts with its own, and ties merge them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/ir/analysis/labels.h"

namespace weft::ir {

/// A union-find structure. All functions ignore `kNoLabel`.
class LabelSets {
 public:
  /// New labels, which pass, for the axes of each array.
  std::vector<Dims> add(std::span<const Type> types);
  std::int64_t add(const Label& label);

  void tie(std::int64_t a, std::int64_t b);
  /// Ties the axes of two arrays, aligned at their last as in broadcasting.
  void tie_axes(const Dims& a, const Dims& b);
  /// Raises the label's role to at least `role`.
  void require(std::int64_t label, Role role);
  void require_all(const Dims& labels, Role role);
  void fold(std::int64_t label, const Primitive& combiner, const Dims& results);

  /// Numbers the merged labels from 0, in `arrays` and in `results`, and gives them.
  std::vector<Label> finish(std::vector<Dims>& arrays, std::vector<Dims>& results) &&;

 private:
  std::int64_t root_of(std::int64_t label);
  void merge_into(std::int64_t root, const Label& other);

  std::vector<std::int64_t> parents_;
  std::vector<Label> labels_;
};

}  // namespace weft::ir
