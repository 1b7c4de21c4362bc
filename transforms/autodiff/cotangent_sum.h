// The sum of the cotangents that a variable gets from its uses. Internal.
//
// The cotangent of `x[i]` is an array like `x` that is zero but for one element. Making and adding
// it would cost as much as `x` is large, so small reads are added where they belong instead.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/transforms/autodiff/scatter_reads.h"

namespace weft::detail {

/// The dtype in which so many terms of `dtype`, added one by one, keep their sum's precision.
DType dtype_of_sum(DType dtype, double terms);

/// For each of a program's inputs, how many windows one run reads of it. That is infinite unless
/// it is a buffer of which the program uses nothing but small parts.
std::vector<double> count_reads(const ir::Program& program);
/// The same for an op's operands.
std::vector<double> count_reads(const ir::Op& op, std::size_t operand_count);

/// Terms may differ in their float dtypes, and in shape as reshapes of one array do.
class CotangentSum {
 public:
  void add(Array term);
  void add(SmallRead read);

  /// Whether an array holds the terms so far, to which more could be added in place.
  bool has_array() const { return !is_absent(array_); }
  DType dtype() const { return array_.dtype(); }
  /// Hands that array over, to be added again when it has grown.
  Array lend(const Shape& shape);
  /// The sum, which is absent if there were no terms. Leaves none.
  Array take(const ir::Type& type);

 private:
  void add_reads();

  Array array_;
  std::int64_t terms_ = 0;
  /// Reads wait for the other terms, and for each other.
  std::vector<SmallRead> reads_;
  std::int64_t elements_read_ = 0;
};

}  // namespace weft::detail
