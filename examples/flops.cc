// A counter of arithmetic and communication: a pass that reads a `Program` and runs nothing. It
// shows what differentiation, checkpointing and data parallelism add to the cost of a network.
#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include <fmt/base.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"

using namespace weft;

namespace {

/// The work of all devices together.
struct Cost {
  /// The multiplications and additions of products and convolutions.
  double product_flops = 0;
  /// One for each float that an elementwise op gives, or that a reduction reads.
  double other_flops = 0;
  /// As the usual ring algorithms send them.
  double bytes_sent = 0;

  void add(const Cost& other, double times = 1) {
    product_flops += times * other.product_flops;
    other_flops += times * other.other_flops;
    bytes_sent += times * other.bytes_sent;
  }
  double flops() const { return product_flops + other_flops; }
};

/// A product multiplies and adds once for each combination of its labels.
double dot_flops(const ir::Dot& dot, const ir::Type& lhs, const ir::Type& result) {
  double flops = 2.0 * result.size();
  for (int axis = 0; axis < lhs.rank(); ++axis) {
    if (std::ranges::count(dot.result, dot.lhs[axis]) == 0) flops *= lhs.shape[axis];
  }
  return flops;
}

/// Each output meets one column of the kernel. The two transposes do the same work.
double conv_flops(const ir::Conv& conv) {
  const ir::Type output{f32, conv.output()}, kernel{f32, conv.kernel};
  return 2.0 * output.size() * kernel.size() / std::max<std::int64_t>(conv.kernel.back(), 1);
}

/// What one participant sends, on average.
double bytes_sent(const ir::Op& op, const ir::Type& operand) {
  const auto& collective = op.as<ir::Collective>();
  const double bytes = operand.bytes(), count = collective.size;
  if (op.is(ir::kPpermute)) return bytes * collective.groups.size() / count;
  if (op.is(ir::kAllGather)) return bytes * (count - 1);
  if (op.is(ir::kPsumScatter) || op.is(ir::kAllToAll)) return bytes * (count - 1) / count;
  return 2 * bytes * (count - 1) / count;
}

Cost cost_of(const ir::Program& program);

/// A conditional costs as much as its dearest branch, and a loop as much as its longest run.
Cost nested_cost(const ir::Op& op) {
  double times = 1;
  if (op.is(ir::kScan)) times = op.as<ir::Scan>().length;
  if (op.is(ir::kPmap)) times = op.as<ir::Pmap>().size;
  if (op.is(ir::kWhile)) times = op.as<ir::While>().max_steps;
  if (times < 0) throw Error("cannot count a while_loop that has no max_steps");

  Cost total;
  for (const ir::Program& program : op.programs()) {
    const Cost once = cost_of(program);
    if (!op.is(ir::kCond)) total.add(once, times);
    if (op.is(ir::kCond) && once.flops() >= total.flops()) total = once;
  }
  return total;
}

Cost cost_of(const ir::Equation& equation, const ir::Program& program) {
  const ir::Op& op = equation.op;
  if (!op.programs().empty()) return nested_cost(op);
  if (equation.inputs.empty() || equation.outputs.empty()) return {};
  const ir::Type& operand = program.type(equation.inputs[0]);
  const ir::Type& result = program.type(equation.outputs[0]);
  switch (op.family()) {
    case ir::Family::kDot:
      return {.product_flops = dot_flops(op.as<ir::Dot>(), operand, result)};
    case ir::Family::kWindow:
      return {.product_flops = conv_flops(op.as<ir::Conv>())};
    case ir::Family::kElementwise:
      return {.other_flops = is_float(result.dtype) ? 1.0 * result.size() : 0};
    case ir::Family::kReduce:
      return {.other_flops = is_float(result.dtype) ? 1.0 * operand.size() : 0};
    case ir::Family::kCollective:
      return {.bytes_sent = bytes_sent(op, operand)};
    default:
      return {};
  }
}

Cost cost_of(const ir::Program& program) {
  Cost total;
  for (const ir::Equation& equation : program.equations()) total.add(cost_of(equation, program));
  return total;
}

/// The loss of a network whose layers' weights are stacked. `layer` is one step of a scan.
template <class Layer>
auto loss_with(Layer layer) {
  return [layer](Array weights, Array x) { return sum(square(scan(layer, x, weights).first)); };
}

void print(std::string_view name, const ir::Program& program) {
  const Cost cost = cost_of(program);
  fmt::println("{:<14} {:>14.0f} {:>12.0f} {:>12.0f}", name, cost.product_flops, cost.other_flops,
               cost.bytes_sent);
}

void run(int layers, int width, int batch, int devices) {
  const auto layer = [](Array x, Array w) { return std::pair(tanh(matmul(x, w)), none); };
  const auto loss = loss_with(layer);
  const auto step = [&](Array w, Array x) { return psum(grad(loss)(w, x), "batch"); };
  const auto parallel = pmap(step, {.axis_name = "batch", .in_axes = {none, 0}});
  const Array weights = zeros({layers, width, width}), x = zeros({batch, width});

  fmt::println("{:<14} {:>14} {:>12} {:>12}", "", "product flops", "other flops", "bytes sent");
  print("forward", make_ir(loss)(weights, x));
  print("gradient", make_ir(grad(loss))(weights, x));
  print("checkpointed", make_ir(grad(loss_with(checkpoint(layer))))(weights, x));
  print("data-parallel", make_ir(parallel)(weights, zeros({devices, batch, width})));
}

}  // namespace

int main(int argc, char** argv) {
  int layers = 6, width = 256, batch = 32, devices = 8;
  examples::CommandLine command_line("Counts the arithmetic and the communication of training.");
  command_line.add("--layers", layers, 1, "How many layers the network has");
  command_line.add("--width", width, 1, "How many units each layer has");
  command_line.add("--batch", batch, 1, "How many inputs each device takes");
  command_line.add("--devices", devices, 1, "How many devices to count for. They need not exist");
  return command_line.run(argc, argv, [&] { run(layers, width, batch, devices); });
}
