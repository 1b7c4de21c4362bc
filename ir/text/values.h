// How types, numbers and parameters are written, and read back to the same bits. Internal.
#pragma once

#include <string>

#include "weft/ir/op.h"
#include "weft/ir/text/scanner.h"

namespace weft::ir {

/// Any value but a closure, whose spelling depends on the others in the program.
std::string text_of_value(const Attribute::Value& value);
/// Reads a value of the kind that `value` holds, again other than a closure.
void read_value(Scanner& scanner, Attribute::Value& value);

Type read_type(Scanner& scanner);
std::int64_t read_integer(Scanner& scanner);

/// Whether a word begins a number. `true`, `false`, `nan` and `inf` do.
bool is_numeral(std::string_view word);
/// A number with its dtype, such as `0.5:f32`.
Scalar read_literal(Scanner& scanner);

}  // namespace weft::ir
