#include "weft/core/eager.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "weft/core/executable.h"
#include "weft/core/execute/executables.h"
#include "weft/core/nan_check.h"
#include "weft/core/storage.h"
#include "weft/core/switches.h"
#include "weft/ir/dims.h"
#include "weft/ir/evaluate.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/rewrite.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft::detail {
namespace {

double largest_size(std::span<const ir::Type> types) {
  std::int64_t largest = 0;
  for (const ir::Type& type : types) largest = std::max(largest, type.size());
  return static_cast<double>(largest);
}

/// About how many steps the evaluator takes.
double work(const ir::Op& op, std::span<const ir::Type> operands,
            std::span<const ir::Type> results) {
  if (op.is(ir::kGather)) return largest_size(results);
  if (op.family() == ir::Family::kDot || op.family() == ir::Family::kWindow) {
    // Each label of a product occurs in two of its three arrays.
    return std::sqrt(largest_size(operands.first(1)) * largest_size(operands.last(1)) *
                     largest_size(results));
  }
  return std::max(largest_size(operands), largest_size(results));
}

bool is_on_gpu(const Array& array) { return !memory_of(array).is_host(); }

bool should_compile(const ir::Op& op, std::span<const Array> operands,
                    std::span<const ir::Type> operand_types, std::span<const ir::Type> results) {
  if (!op.programs().empty()) return !switches().disable_jit || contains_pmap(op);
  if (op.primitive()->is_effect) return false;
  if (std::ranges::any_of(operands, is_on_gpu)) return true;
  // A loop over batches slices at a new offset each time, and copying needs no compiler.
  if (op.family() == ir::Family::kHost || op.is(ir::kSlice) || op.is(ir::kConcatenate)) {
    return false;
  }
  return work(op, operand_types, results) > kMaxEvaluatedWork;
}

/// Whether the slice's elements are consecutive in its operand.
bool is_contiguous(const ir::Slice& slice, const Shape& whole) {
  bool has_begun = false;
  for (int axis = 0; axis < whole.size(); ++axis) {
    if (has_begun && slice.shape[axis] != whole[axis]) return false;
    if (slice.shape[axis] == 1) continue;
    if (slice.step[axis] != 1) return false;
    has_begun = true;
  }
  return true;
}

Array copy_contiguous(const ir::Slice& slice, Array operand, ir::Type result) {
  const Dims strides = ir::strides_of(operand.shape());
  const std::int64_t first =
      std::inner_product(strides.begin(), strides.end(), slice.start.begin(), std::int64_t{0});
  const runtime::Memory memory = memory_of(operand);
  SharedBuffer part = runtime::copy_of(
      {whole_buffer(operand, memory), first * itemsize(result.dtype)}, result.bytes(), memory);
  return make_array(std::move(result), std::move(part), data_of(operand)->device);
}

Arrays run_compiled(const ir::Op& op, Arrays operands) {
  ir::ProgramBuilder builder;
  std::vector<ir::Var> inputs;
  inputs.reserve(operands.size());
  for (const Array& operand : operands) inputs.push_back(builder.add_input(operand.type()));
  std::vector<ir::Var> outputs = builder.add(op, std::move(inputs), current_site().location);
  return compile(std::move(builder).build(std::move(outputs)))->run(std::move(operands), {});
}

void evaluate_and_check(const ir::Op& op, std::span<const ir::View> operands,
                        std::span<const ir::View> results) {
  if (!switches().debug_nans) return ir::evaluate(op, operands, results);
  ir::evaluate(lowering::map_programs(op, with_nan_checks), operands, results);
  check_for_nans(op, current_site().location, operands, results);
}

Arrays run_evaluator(const ir::Op& op, Arrays operands, std::vector<ir::Type> result_types) {
  const Device device = home_device(operands);
  std::vector<ir::View> views;
  views.reserve(operands.size() + result_types.size());
  for (Array& operand : operands) {
    void* elements = make_contiguous(operand);
    views.push_back({operand.type(), elements});
  }
  Arrays results;
  results.reserve(result_types.size());
  for (ir::Type& type : result_types) {
    SharedBuffer buffer = runtime::Buffer::allocate(type.bytes());
    void* elements = buffer->data();
    results.push_back(make_array(std::move(type), std::move(buffer), device));
    views.push_back({results.back().type(), elements});
  }
  std::optional<ir::FlushSubnormals> flush;
  if (!runtime::is_gpu(device)) flush.emplace();
  evaluate_and_check(op, std::span(views).first(operands.size()),
                     std::span(views).last(results.size()));
  if (!runtime::is_gpu(device)) return results;
  for (Array& result : results) {
    result = make_array_from_host(result.type(), data_of(result)->buffer, device);
  }
  return results;
}

}  // namespace

Arrays compute(const ir::Op& op, std::span<const Array> operands) {
  Arrays held(operands.begin(), operands.end());
  for (Array& operand : held) {
    if (is_absent(operand) || is_tracer(operand)) throw_unusable(operand);
    Access::set_weak(operand, false);
  }
  const std::vector<ir::Type> operand_types = types_of(operands);
  std::vector<ir::Type> result_types = op.result_types(operand_types);

  if (op.is(ir::kConstant)) return {literal(op.as<ir::Constant>().value)};
  if (op.is(ir::kStopGradient) || op.is(ir::kBarrier)) return held;
  if (op.is(ir::kReshape) && data_of(held[0])) {
    make_contiguous(held[0], memory_of(held[0]));
    const DataNode& data = *data_of(held[0]);
    return {make_array(std::move(result_types[0]), data.buffer, data.device)};
  }
  if (op.is(ir::kSlice) && is_on_gpu(held[0]) &&
      is_contiguous(op.as<ir::Slice>(), held[0].shape())) {
    return {copy_contiguous(op.as<ir::Slice>(), held[0], std::move(result_types[0]))};
  }
  // A function with a custom derivative did not ask to be compiled.
  if (op.family() == ir::Family::kCall && (!op.is(ir::kCall) || switches().disable_jit)) {
    return eval(op.programs()[0], held);
  }

  if (should_compile(op, held, operand_types, result_types)) {
    return run_compiled(op, std::move(held));
  }
  return run_evaluator(op, std::move(held), std::move(result_types));
}

}  // namespace weft::detail
