// Reading and writing a few neighbouring elements for each lane, as a vector for each element.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// The elements of lane i start at the offset `first + i stride + irregular[i]`.
struct LaneRows {
  Pointer buffer;
  Value first;
  std::int64_t stride;
  std::optional<Value> irregular;
  /// A power of two. Those from `rows` on repeat the last row, and store nothing.
  int lanes, rows;
};

/// How many of `count` neighbours are best moved together. Dense rows have no gaps between them.
int columns_to_move(const Target& target, DType dtype, int lanes, int count, bool is_dense);

std::vector<Value> load_columns(const LaneRows& rows, DType dtype, int count);
void store_columns(const LaneRows& rows, std::vector<Value> columns);

}  // namespace weft::lowering
