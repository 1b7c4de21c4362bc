// Each lane's elements move as one short vector, and are transposed in registers. No processor's
// gather or scatter instruction is as quick.
#include "weft/lowering/cpu/lane_rows.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "weft/lowering/cpu/shuffles.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

Value offset_of_lane(const LaneRows& rows, int lane) {
  const Value offset = rows.first + std::min(lane, rows.rows - 1) * rows.stride;
  return rows.irregular ? offset + lanes_of(*rows.irregular, lane, 1) : offset;
}

bool is_dense(const LaneRows& rows, int count) {
  return !rows.irregular && rows.stride == count && rows.rows == rows.lanes;
}

/// They are scalars, or a power of two of vectors.
Value end_to_end(std::span<const Value> pieces) {
  if (pieces.size() == 1) return pieces[0];
  if (pieces[0].lanes == 1) return join_lanes(pieces);
  const Value low = end_to_end(pieces.first(pieces.size() / 2));
  std::vector<std::int64_t> all(2 * static_cast<std::size_t>(low.lanes));
  std::iota(all.begin(), all.end(), 0);
  return lowering::shuffle(low, end_to_end(pieces.last(pieces.size() / 2)), all);
}

}  // namespace

int columns_to_move(const Target& target, DType dtype, int lanes, int count, bool is_dense) {
  if (is_dense && count <= kMaxShuffledStride) return count;
  const int most = std::min({count, lanes, target.vector_bytes / itemsize(dtype)});
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(most)));
}

std::vector<Value> load_columns(const LaneRows& rows, DType dtype, int count) {
  Builder& builder = *rows.first.builder;
  std::vector<Value> block, pieces;
  if (is_dense(rows, count)) {
    for (int i = 0; i < count; ++i) {
      block.push_back(builder.load(rows.buffer, rows.first + i * rows.lanes, dtype, rows.lanes));
    }
  } else {
    for (int lane = 0; lane < rows.lanes; ++lane) {
      pieces.push_back(builder.load(rows.buffer, offset_of_lane(rows, lane), dtype, count));
      if (std::ssize(pieces) * count == rows.lanes)
        block.push_back(end_to_end(std::exchange(pieces, {})));
    }
  }
  return count == 1 ? block : to_columns(std::move(block));
}

void store_columns(const LaneRows& rows, std::vector<Value> columns) {
  Builder& builder = *rows.first.builder;
  const auto count = static_cast<int>(columns.size());
  for (Value& column : columns) column = splat(column, rows.lanes);
  const std::vector<Value> block = count == 1 ? columns : to_block(std::move(columns));
  if (is_dense(rows, count)) {
    for (int i = 0; i < count; ++i)
      builder.store(rows.buffer, rows.first + i * rows.lanes, block[i]);
    return;
  }
  for (int lane = 0; lane < rows.rows; ++lane) {
    const int at = lane * count;
    builder.store(rows.buffer, offset_of_lane(rows, lane),
                  lanes_of(block[at / rows.lanes], at % rows.lanes, count));
  }
}

}  // namespace weft::lowering
