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
  int lanes;
};

/// How many of `count` neighbours are best moved together, if the lanes are evenly `stride` apart.
int columns_to_move(const Target& target, DType dtype, int lanes, std::int64_t stride, int count);

std::vector<Value> load_columns(const LaneRows& rows, DType dtype, int count);
void store_columns(const LaneRows& rows, std::vector<Value> columns);

}  // namespace weft::lowering
