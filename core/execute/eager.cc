#include "weft/core/execute/eager.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include <llvm/ADT/SmallVector.h>

#include "weft/base/lists.h"
#include "weft/core/execute/deferred.h"
#include "weft/core/execute/executable.h"
#include "weft/core/execute/executables.h"
#include "weft/core/execute/nan_check.h"
#include "weft/core/execute/run_time_offsets.h"
#include "weft/core/storage.h"
#include "weft/core/switches.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/subnormals.h"
#include "weft/ir/fourier.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/calls.h"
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
  if (op.is(ir::kGather) || op.is(ir::kSlice)) return largest_size(results);
  if (op.family() == ir::Family::kDot || op.family() == ir::Family::kWindow) {
    // Each label of a product occurs in two of its three arrays.
    return std::sqrt(largest_size(operands.first(1)) * largest_size(operands.last(1)) *
                     largest_size(results));
  }
  return std::max(largest_size(operands), largest_size(results));
}

bool is_on_gpu(const Array& array) { return !memory_of(array).is_host(); }

/// Whether the evaluator is the wrong place for it, unless there is no other.
bool is_heavy(const ir::Op& op, std::span<const Array> operands,
              std::span<const ir::Type> operand_types, std::span<const ir::Type> results) {
  return !op.programs().empty() || std::ranges::any_of(operands, is_on_gpu) ||
         work(op, operand_types, results) > kMaxEvaluatedWork;
}

bool is_narrow_pad(const ir::Op& op) {
  if (!op.is(ir::kPad)) return false;
  const Dims widths = ir::join(op.as<ir::Pad>().low, op.as<ir::Pad>().high);
  return std::ranges::all_of(widths, [](std::int64_t width) { return width <= kMaxStencilReach; });
}

/// For a heavy op.
bool should_compile(const ir::Op& op, std::span<const Array> operands) {
  if (!op.programs().empty()) return !switches().disable_jit || contains_pmap(op);
  if (op.primitive()->is_effect) return false;
  if (std::ranges::any_of(operands, is_on_gpu)) return true;
  // Padding can make much of little, which a GPU should not get from the host.
  if (op.is(ir::kPad) && runtime::is_gpu(home_device(operands))) return true;
  if (op.is(ir::kFft) || op.is(ir::kRfft) || op.is(ir::kIrfft)) return true;
  return op.family() != ir::Family::kHost && !only_copies(op);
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

bool is_contiguous_on_gpu(const ir::Op& op, const Array& operand) {
  return op.is(ir::kSlice) && is_on_gpu(operand) &&
         is_contiguous(op.as<ir::Slice>(), operand.shape());
}

/// Whether a loop over such ops would compile one kernel for each offset.
bool would_compile_its_offsets(const ir::Op& op, std::span<const Array> operands,
                               std::span<const ir::Type> results) {
  return (op.is(ir::kSlice) || op.is(ir::kPad)) && !is_narrow_pad(op) &&
         should_compile(op, operands) && !is_contiguous_on_gpu(op, operands[0]) &&
         operands[0].size() > 0 && results[0].size() > 0 && has_offsets(op);
}

Arrays as_strong(std::span<const Array> arrays) {
  return each(arrays, [](const Array& x) { return with_weakness(x, false); });
}

Arrays run_compiled(const ir::Op& op, Arrays operands) {
  ir::ProgramBuilder builder;
  std::vector<ir::Var> inputs;
  inputs.reserve(operands.size());
  for (const Array& operand : operands) inputs.push_back(builder.add_input(operand.type()));
  std::vector<ir::Var> outputs = builder.add(op, std::move(inputs), current_site().location);
  return compile(std::move(builder).build(std::move(outputs)))
      ->run(std::move(operands), {.is_eager = true});
}

void evaluate_and_check(const ir::Op& op, std::span<const ir::View> operands,
                        std::span<const ir::View> results) {
  if (!switches().debug_nans) return runtime::run_on_host(op, operands, results);
  runtime::run_on_host(ir::map_programs(op, with_nan_checks), operands, results);
  check_for_nans(op, current_site().location, operands, results);
}

/// The address of an array's elements if they are whole in the host's memory, and else null.
void* elements_on_host(const Array& array) {
  if (const ir::Scalar* number = literal_value(array)) return const_cast<void*>(number->data());
  const DataNode& data = *data_of(array);
  return !data.layout && data.buffer->memory().is_host() ? data.buffer->data() : nullptr;
}

Arrays run_evaluator(const ir::Op& op, std::span<const Array> operands,
                     std::vector<ir::Type> result_types) {
  const Device device = home_device(operands);
  llvm::SmallVector<ir::View, kFewOperands> views;
  Arrays copies;
  for (const Array& operand : operands) {
    void* elements = elements_on_host(operand);
    if (!elements) elements = make_contiguous(copies.emplace_back(operand));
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
  const auto inputs = std::span(views).first(operands.size());
  const auto outputs = std::span(views).last(results.size());
  std::optional<ir::SubnormalScope> subnormals;
  if (!runtime::is_gpu(device)) subnormals.emplace(ir::subnormals_for(inputs, outputs));
  evaluate_and_check(op, inputs, outputs);
  if (!runtime::is_gpu(device)) return results;
  for (Array& result : results) {
    result = make_array_from_host(result.type(), data_of(result)->buffer, device);
  }
  return results;
}

Arrays compute_heavy(const ir::Op& op, std::span<const Array> operands,
                     std::vector<ir::Type> result_types) {
  if (would_compile_its_offsets(op, operands, result_types)) {
    return {with_run_time_offsets(op, operands)};
  }
  if (can_defer(op, operands)) return {defer(op, operands, std::move(result_types[0]))};
  if (op.is(ir::kSlice) && is_contiguous_on_gpu(op, operands[0])) {
    return {copy_contiguous(op.as<ir::Slice>(), operands[0], std::move(result_types[0]))};
  }
  if (should_compile(op, operands)) return run_compiled(op, as_strong(operands));
  return run_evaluator(op, operands, std::move(result_types));
}

/// The ops of one public function wait for each other, so that `roll` or `softmax` is partitioned
/// as a whole.
Arrays compute_on_mesh(const ir::Op& op, std::span<const Array> operands,
                       std::vector<ir::Type> result_types) {
  if (op.is(ir::kReshard)) {
    const auto& [mesh, splits] = op.as<ir::Reshard>();
    const Sharding sharding = runtime::sharding_of(runtime::mesh_named(mesh), splits);
    const Sharding* own = sharding_of(operands[0]);
    const bool is_spread_out = own && runtime::spans_processes(own->mesh());
    if (!is_spread_out && !needs_collectives(operands[0], sharding)) {
      return {distribute(operands[0], runtime::layout_of(sharding, operands[0].shape()))};
    }
    if (*own == sharding) return as_strong(operands);
  }
  if (can_defer(op, operands)) return {defer(op, operands, std::move(result_types[0]))};
  return run_compiled(op, as_strong(operands));
}

}  // namespace

bool only_copies(const ir::Op& op) {
  return op.is(ir::kSlice) || op.is(ir::kConcatenate) || (op.is(ir::kPad) && !is_narrow_pad(op));
}

Arrays compute(const ir::Op& op, std::span<const Array> operands) {
  for (const Array& operand : operands) {
    if (is_absent(operand) || is_tracer(operand)) throw_unusable(operand);
  }
  llvm::SmallVector<ir::Type, kFewOperands> operand_types;
  for (const Array& operand : operands) operand_types.push_back(operand.type());
  std::vector<ir::Type> result_types = op.result_types(operand_types);

  if (op.is(ir::kConstant)) return {literal(op.as<ir::Constant>().value)};
  if (op.is(ir::kStopGradient) || op.is(ir::kBarrier)) return as_strong(operands);
  // A function with a custom derivative did not ask to be compiled.
  if (op.family() == ir::Family::kCall && (!op.is(ir::kCall) || switches().disable_jit)) {
    return eval(op.programs()[0], operands);
  }
  if (op.is(ir::kReshard) || std::ranges::any_of(operands, is_on_mesh)) {
    return compute_on_mesh(op, operands, std::move(result_types));
  }
  if (std::ranges::any_of(operands, is_deferred) && can_defer(op, operands)) {
    return {defer(op, operands, std::move(result_types[0]))};
  }
  if (op.is(ir::kReshape) && data_of(operands[0])) {
    Array whole = operands[0];
    make_contiguous(whole, memory_of(whole));
    const DataNode& data = *data_of(whole);
    return {make_array(std::move(result_types[0]), data.buffer, data.device)};
  }
  return is_heavy(op, operands, operand_types, result_types)
             ? compute_heavy(op, operands, std::move(result_types))
             : run_evaluator(op, operands, std::move(result_types));
}

}  // namespace weft::detail
