// Shapes are static, so a program tells what it sends, apart from the branches that it takes and
// the trips of its while loops. This pass makes it note those choices as it runs:
//
//   y = cond(i, x) {psum}    becomes    callback[note_choice](i)
//                                       y = cond(i, x) {psum}
//
// A loop's test ends with such a note of its result. Control flow that sends nothing gets none.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

Program with_choices_noted(const Program& program);

bool is_note_of_choice(const Op& op);

/// The index of each branch and the result of each test, in the order in which one rank met them.
using Choices = std::vector<std::int32_t>;

/// Calls `run`, and gives what it noted on this thread. The note after the first `limit` throws.
Choices choices_during(const std::function<void()>& run, std::int64_t limit);

}  // namespace weft::ir
