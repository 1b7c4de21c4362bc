#include "weft/core/eager.h"

#include <algorithm>
#include <cmath>

#include "weft/core/executable.h"
#include "weft/core/storage.h"
#include "weft/ir/dims.h"
#include "weft/ir/evaluate.h"
#include "weft/ir/primitives.h"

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

bool should_compile(const ir::Op& op, std::span<const ir::Type> operands,
                    std::span<const ir::Type> results) {
  if (!op.programs().empty()) return true;
  // A loop over batches slices at a new offset each time, and copying needs no compiler.
  if (op.family() == ir::Family::kHost || op.is(ir::kSlice) || op.is(ir::kConcatenate)) {
    return false;
  }
  return work(op, operands, results) > kMaxEvaluatedWork;
}

Arrays run_compiled(const ir::Op& op, Arrays operands) {
  ir::ProgramBuilder builder;
  std::vector<ir::Var> inputs;
  inputs.reserve(operands.size());
  for (const Array& operand : operands) inputs.push_back(builder.add_input(operand.type()));
  std::vector<ir::Var> outputs = builder.add(op, std::move(inputs), current_site().location);
  return compile(std::move(builder).build(std::move(outputs)))->run(std::move(operands), {});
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
  const ir::FlushSubnormals flush;
  ir::evaluate(op, std::span(views).first(operands.size()), std::span(views).last(results.size()));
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
    make_contiguous(held[0]);
    const DataNode& data = *data_of(held[0]);
    return {make_array(std::move(result_types[0]), data.buffer, data.device)};
  }
  // A function with a custom derivative did not ask to be compiled.
  if (op.family() == ir::Family::kCall && !op.is(ir::kCall)) return eval(op.programs()[0], held);

  if (should_compile(op, operand_types, result_types)) return run_compiled(op, std::move(held));
  return run_evaluator(op, std::move(held), std::move(result_types));
}

}  // namespace weft::detail
