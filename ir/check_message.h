// The message of a `check` that carries values. Internal.
#pragma once

#include <span>
#include <string>

#include "weft/ir/primitives.h"

namespace weft::ir {

/// Each `{}` becomes the next value, which if it is a float has 6 digits.
std::string message_with(const Check& check, std::span<const Scalar> values);

}  // namespace weft::ir
