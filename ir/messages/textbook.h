// The messages that a collective stands for. What a library really sends depends on the machine,
// so a built-in collective is shown as the textbook algorithm that sends the fewest bytes. Among p
// ranks, for a whole of n bytes:
//
//   psum, pmax, pmin   ring all-reduce       2 (p - 1) rounds of n / p bytes to the next rank
//   psum_scatter       ring reduce-scatter   p - 1 such rounds
//   all_gather         ring all-gather       p - 1 such rounds
//   all_to_all         pairwise all-to-all   p - 1 rounds of n / p bytes, to each rank in turn
#pragma once

#include <functional>

#include "weft/ir/message.h"
#include "weft/ir/op.h"

namespace weft::ir {

using MessageVisitor = std::function<void(const Message&)>;

/// Visits them round after round, from round 0. What is empty or stays on its rank is no message.
void visit_textbook_messages(const Op& collective, const Type& operand, Location location,
                             const MessageVisitor& visit);

}  // namespace weft::ir
