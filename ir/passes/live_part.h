// What `eliminate_dead_code` is made of, for those who also want to drop inputs, or cannot afford
// to look into nested programs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "weft/base/lists.h"
#include "weft/ir/program.h"

namespace weft::ir {

/// The part of a program that its effects and some of its outputs need.
class LivePart {
 public:
  /// What happens to an op with nested programs, if any of its results is needed.
  enum class Nested : std::uint8_t { kKeepWhole, kPrune };

  /// For all outputs.
  LivePart(const Program& program, Nested nested) : LivePart(program, program.outputs(), nested) {}
  /// For the flagged ones.
  LivePart(const Program& program, const detail::Mask& outputs)
      : LivePart(program, detail::flagged(program.outputs(), outputs), Nested::kPrune) {}

  detail::Mask used_inputs() const { return detail::picked(is_live_, program_.inputs()); }
  /// Whether it has all equations and outputs, as they were.
  bool is_whole() const;

  /// The part as a program with the flagged inputs, which must include the used ones.
  Program build(const detail::Mask& inputs) const;
  /// The same with all inputs.
  Program build() const { return build(detail::Mask(program_.inputs().size(), true)); }

 private:
  LivePart(const Program& program, std::span<const Var> outputs, Nested nested);

  Program program_;
  std::vector<Var> outputs_;
  /// By variable.
  detail::Mask is_live_;
  /// Each points into `program_` or `pruned_`.
  std::vector<const Equation*> equations_;
  std::vector<std::unique_ptr<Equation>> pruned_;
};

}  // namespace weft::ir
