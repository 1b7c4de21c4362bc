#include "weft/transforms/autodiff/cotangent_sum.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

constexpr double kReadWhole = std::numeric_limits<double>::infinity();

/// Adds what one run of `program` reads, `runs` times, to the first `count` operands from `first`.
void add_nested_reads(std::vector<double>& reads, const ir::Program& program, std::int64_t first,
                      std::int64_t count, std::int64_t runs) {
  const std::vector<double> nested = count_reads(program);
  for (std::int64_t i = 0; i < count; ++i) {
    reads[first + i] += nested[i] * static_cast<double>(std::max<std::int64_t>(runs, 1));
  }
  std::fill(reads.begin() + first + count, reads.end(), kReadWhole);
}

/// How many windows an equation reads of each operand, given those that are read of its results.
std::vector<double> reads_by(const ir::Program& program, const ir::Equation& equation,
                             const std::vector<double>& reads) {
  const auto& [op, inputs, outputs, location] = equation;
  if (op.is(ir::kReshape)) return {reads[outputs[0]]};
  std::vector<double> own = count_reads(op, inputs.size());
  if (ir::is_read(op)) {
    const ir::Type &part = program.type(outputs[0]), &whole = program.type(inputs[0]);
    const Shape grid = ir::subrange(part.shape, 0, part.rank() - whole.rank());
    if (ir::is_small_part(part, whole)) own[0] = static_cast<double>(ir::product(grid));
  }
  return own;
}

Array as_type(Array x, DType dtype, const Shape& shape) {
  if (x.dtype() == dtype && x.shape() == shape) return x;
  return strict::convert(strict::reshape(x, shape), dtype);
}

bool is_slice(const SmallRead& read) { return read.op.is(ir::kSlice); }

Array padded(const SmallRead& slice) {
  const LinearOperand whole{{}, slice.whole};
  return (*rules().transpose.find(ir::kSlice))(slice.op, {&slice.cotangent, 1}, {&whole, 1})[0];
}

}  // namespace

DType dtype_of_sum(DType dtype, double terms) {
  // Each addition in f32 may be off by 6e-8 of the sum. A half has room for far more of them.
  constexpr double kMaxF32Terms = 128, kMaxHalfTerms = 4096;
  if (is_single(dtype)) return terms > kMaxF32Terms ? double_of(dtype) : dtype;
  return terms > kMaxHalfTerms && is_float(dtype) ? f64
         : terms > 1                              ? accumulator_dtype(dtype)
                                                  : dtype;
}

std::vector<double> count_reads(const ir::Program& program) {
  std::vector<double> reads(program.var_count());
  for (const ir::Var output : program.outputs()) reads[output] = kReadWhole;
  for (auto it = program.equations().rbegin(); it != program.equations().rend(); ++it) {
    const std::vector<double> own = reads_by(program, *it, reads);
    for (std::size_t i = 0; i < own.size(); ++i) reads[it->inputs[i]] += own[i];
  }
  return picked(reads, program.inputs());
}

std::vector<double> count_reads(const ir::Op& op, std::size_t operand_count) {
  const auto count = static_cast<std::int64_t>(operand_count);
  std::vector<double> reads(operand_count);
  if (op.is(ir::kScan)) {
    const auto& scan = op.as<ir::Scan>();
    add_nested_reads(reads, op.programs()[0], 0, scan.constants, scan.length);
  } else if (op.is(ir::kWhile)) {
    const auto& loop = op.as<ir::While>();
    add_nested_reads(reads, op.programs()[1], 0, loop.constants, loop.max_steps);
  } else if (op.is(ir::kCond)) {
    for (const ir::Program& branch : op.programs())
      add_nested_reads(reads, branch, 1, count - 1, 1);
  } else if (op.is(ir::kCall) || op.is(ir::kCheckpoint)) {
    add_nested_reads(reads, op.programs()[0], 0, count, 1);
  } else {
    std::ranges::fill(reads, kReadWhole);
  }
  return reads;
}

void CotangentSum::add(Array term) {
  ++terms_;
  if (!has_array()) {
    array_ = std::move(term);
    return;
  }
  const DType own =
      itemsize(term.dtype()) > itemsize(array_.dtype()) ? term.dtype() : array_.dtype();
  const DType dtype = dtype_of_sum(own, static_cast<double>(terms_));
  const Shape shape = term.shape();
  array_ = add_tangents(as_type(std::move(array_), dtype, shape),
                        as_type(std::move(term), dtype, shape));
}

void CotangentSum::add(SmallRead read) {
  const ir::Type whole = read.whole;
  elements_read_ += read.cotangent.size();
  reads_.push_back(std::move(read));
  if (elements_read_ < whole.size()) return;
  elements_read_ = 0;
  add(scatter_reads(zeros_of(whole), std::exchange(reads_, {})));
}

Array CotangentSum::lend(const Shape& shape) {
  --terms_;
  return strict::reshape(std::exchange(array_, Array()), shape);
}

Array CotangentSum::take(const ir::Type& type) {
  if (!reads_.empty()) add_reads();
  terms_ = elements_read_ = 0;
  if (!has_array()) return {};
  return as_type(std::exchange(array_, Array()), type.dtype, type.shape);
}

void CotangentSum::add_reads() {
  constexpr std::int64_t kMaxPaddedSlices = 8;
  std::vector<SmallRead> reads = std::exchange(reads_, {});
  // Unless there is one array to update, the whole is computed anyway, and paddings fuse with that.
  if (terms_ != 1 && std::ranges::count_if(reads, is_slice) <= kMaxPaddedSlices) {
    for (const SmallRead& read : reads) {
      if (is_slice(read)) add(padded(read));
    }
    std::erase_if(reads, is_slice);
  }
  if (!reads.empty()) array_ = scatter_reads(or_zeros(array_, reads[0].whole), reads);
}

}  // namespace weft::detail
