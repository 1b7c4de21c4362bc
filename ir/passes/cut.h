// Makes the ops that do one part of an op's work, along labels that pass through or are folded.
#pragma once

#include <cstdint>

#include "weft/base/lists.h"
#include "weft/ir/analysis/labels.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::ir {

/// Some labels have `units` each, and a part has `count` of them in a row.
struct Cut {
  /// By label. No array may have two of them.
  detail::Mask labels;
  std::int64_t count, units;

  bool cuts(std::int64_t label) const { return label != kNoLabel && labels[label]; }
  /// The axis that is cut in an array with these labels, or -1.
  int axis_in(const Dims& array) const;
  /// The shape of a part of that array.
  Shape part_of(Shape shape, const Dims& array) const;
};

/// The same cut in the labels of one of an op's programs, and in those of a program's equation.
Cut cut_in_program(const Op& op, std::size_t which, const OpLabels& labels, const Cut& cut);
Cut cut_in_equation(const Equation& equation, const OpLabels& own, const ProgramLabels& labels,
                    const Cut& cut);

/// Adds the op for the part that starts at unit `first`, an i64 scalar, which an iota needs to
/// know. The operands have been cut already. Calls are inlined.
Vars add_part(Rewriter& rewriter, const Op& op, const OpLabels& labels, const Cut& cut,
              Vars operands, Var first);

/// The same for equation number `index` of a program, whose labels these are.
Vars add_part(Rewriter& rewriter, const Program& program, std::size_t index,
              const ProgramLabels& labels, const Cut& cut, Vars operands, Var first);

/// The program for a part. It takes `first` before its other inputs, which have been cut already.
Program cut_program(const Program& program, const ProgramLabels& labels, const Cut& cut);

/// The loop, branch or `pmap` for a part. Its programs take `first` before their other inputs.
Op cut_control(const Op& op, const OpLabels& labels, const Cut& cut);

}  // namespace weft::ir
