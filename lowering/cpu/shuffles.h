// Transposing a small matrix that lies in vector registers.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// From vectors that hold a row for each lane, in memory order, to one for each column, and back.
/// The lanes must be a power of two.
std::vector<Value> to_columns(std::vector<Value> block);
std::vector<Value> to_block(std::vector<Value> columns);

/// Fills the missing lanes with copies of the last.
Value widened(Value x, int lanes);
/// A square of `side` vectors. What the columns leave empty is filled with copies.
std::vector<Value> transposed(std::vector<Value> columns, int side);

}  // namespace weft::lowering
