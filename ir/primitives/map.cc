#include "weft/ir/primitives/map.h"

#include <algorithm>
#include <array>

#include "weft/ir/eval/walk.h"

namespace weft::ir {
namespace {

struct Run {
  std::int64_t offset, stride;
};
using Runs = std::array<Run, RowWalk::kMaxArrays>;

/// Gathers runs of operands into blocks, so that short rows share one call of the kernel.
class Mapper {
 public:
  Mapper(BlockKernel kernel, DType wide, const Op& op, Views operands, const View& result)
      : kernel_(kernel), wide_(wide), op_(op), operands_(operands), result_(result) {}

  void add(const Runs& runs, std::int64_t length) {
    for (std::int64_t taken = 0; taken < length;) {
      const std::int64_t count = std::min(capacity_ - waiting_, length - taken);
      for (std::size_t i = 0; i < operands_.size(); ++i) {
        const char* first = element_at(operands_[i], runs[i].offset + taken * runs[i].stride);
        widen(operands_[i].type.dtype, first, runs[i].stride, count,
              &blocks_[i].bytes[waiting_ * itemsize(wide_)]);
      }
      taken += count;
      waiting_ += count;
      if (waiting_ == capacity_) flush();
    }
  }

  void flush() {
    WideBlock computed;
    kernel_(op_, blocks_.data(), waiting_, &computed);
    narrow(wide_, &computed, waiting_, result_.type.dtype, element_at(result_, written_));
    written_ += std::exchange(waiting_, 0);
  }

 private:
  BlockKernel kernel_;
  DType wide_;
  std::int64_t capacity_ = WideBlock::capacity(wide_);
  const Op& op_;
  Views operands_;
  const View& result_;
  std::int64_t waiting_ = 0, written_ = 0;
  std::array<WideBlock, RowWalk::kMaxArrays> blocks_;
};

/// The usual case, which needs no walk: each operand is a single element or as large as the result.
bool find_single_run(Views operands, std::int64_t size, Runs& runs) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::int64_t operand_size = operands[i].type.size();
    if (operand_size != size && operand_size != 1) return false;
    runs[i] = {.offset = 0, .stride = operand_size == 1 ? 0 : 1};
  }
  return true;
}

}  // namespace

void map_blocks(BlockKernel kernel, DType wide, const Op& op, Views operands, const View& result) {
  Mapper mapper(kernel, wide, op, operands, result);
  Runs runs{};
  if (const std::int64_t size = result.type.size(); find_single_run(operands, size, runs)) {
    mapper.add(runs, size);
  } else {
    const int arity = static_cast<int>(operands.size());
    std::array<Dims, RowWalk::kMaxArrays> strides;
    for (int i = 0; i < arity; ++i) {
      strides[i] = broadcast_strides(operands[i].type.shape, result.type.rank());
    }
    for (RowWalk row(result.type.shape, {strides.data(), operands.size()}); !row.done();
         row.advance()) {
      for (int i = 0; i < arity; ++i) runs[i] = {.offset = row.offset(i), .stride = row.stride(i)};
      mapper.add(runs, row.length());
    }
  }
  mapper.flush();
}

}  // namespace weft::ir
