// Printing a part of a program. program.h has the function for a whole one. Internal.
#pragma once

#include <string>

#include "weft/ir/op.h"

namespace weft::ir {

/// The name and the parameters, such as "reduce_sum[axes=(1)]".
std::string text_of_op(const Op& op);

}  // namespace weft::ir
