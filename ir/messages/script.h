// Works out the messages of a launch on the host, so that sending them costs no more than usual.
// It walks through the program with a round in place of each array: the first in which that can be
// sent. A collective starts in its operand's round, and any other op passes on the latest.
//
//   a = ppermute(x)    round 0
//   b = ppermute(y)    round 0
//   c = psum(a + b)    rounds 1 to 6, among four ranks
#pragma once

#include <span>

#include "weft/ir/messages/choices.h"
#include "weft/ir/messages/textbook.h"
#include "weft/ir/program.h"

namespace weft::ir {

class Script {
 public:
  /// For the program that each rank runs. The last `result_gathers[i]` ops before output i only
  /// collect it for the caller. They are left out, as is all that only a check needs.
  Script(const Program& program, int ranks, const Dims& result_gathers = {});

  int ranks() const { return ranks_; }
  /// Whether the messages depend on values. Then `noting()` must run in place of the program.
  bool needs_choices() const { return needs_choices_; }
  const Program& noting() const { return noting_; }

  /// `choices` has those of each rank, or one list for all.
  void visit_messages(std::span<const Choices> choices, int first_round,
                      const MessageVisitor& visit) const;

 private:
  int ranks_;
  Program noting_, shown_;
  bool needs_choices_;
};

}  // namespace weft::ir
