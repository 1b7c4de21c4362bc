// Works out the messages of a launch on the host, so that sending them costs no more than usual.
// It walks through the program with a round in place of each array: the first in which that can be
// sent. A collective starts in its operand's round, and any other op passes on the latest.
//
//   a = ppermute(x)    round 0
//   b = ppermute(y)    round 0
//   c = psum(a + b)    rounds 1 to 6, among four ranks
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/ir/mesh.h"
#include "weft/ir/messages/choices.h"
#include "weft/ir/messages/textbook.h"
#include "weft/ir/program.h"

namespace weft::ir {

class Script {
 public:
  /// Of a `pmap`.
  static Script of(const Op& pmap);
  /// Of the body that each device of a mesh runs.
  static Script of(const Program& body, const std::vector<MeshAxis>& mesh);
  /// Of a body whose collectives are all over one axis. It keeps its name in `noting()`.
  static Script over_one_axis(const Program& body, int ranks);

  int ranks() const { return ranks_; }
  /// Whether the messages depend on values. Then `noting()` must run in place of the program.
  bool needs_choices() const { return needs_choices_; }
  const Program& noting() const { return noting_; }

  /// `choices` has those of each rank, or one list for all.
  void visit_messages(std::span<const Choices> choices, int first_round,
                      const MessageVisitor& visit) const;

 private:
  Script(Program noting, const Program& shown, std::int64_t ranks);

  int ranks_;
  Program noting_;
  /// The same without what Weft adds for its own ends. This is what is walked.
  Program shown_;
  bool needs_choices_;
};

}  // namespace weft::ir
