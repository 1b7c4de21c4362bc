#include "weft/lowering/gpu/serial.h"

#include <algorithm>
#include <optional>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/codegen/control.h"
#include "weft/lowering/codegen/graph.h"
#include "weft/lowering/codegen/totals.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// A kernel that was fused for many threads, as plain loops.
class SerialKernelEmitter final : public GraphEmitter {
 public:
  SerialKernelEmitter(Builder& builder, const Kernel& kernel, std::vector<Pointer> buffers)
      : GraphEmitter(builder, kernel, std::move(buffers), narrowest_index(kernel)) {}

  void emit() {
    std::vector<LoopId> loops = kernel_.nest;
    std::ranges::stable_partition(loops, [&](LoopId loop) { return !is_ordered(loop); });
    emit_loops(loops);
  }

 private:
  bool is_ordered(LoopId loop) const { return (kernel_.ordered & set_of(loop)) != 0; }

  ThreadTotal new_total(const ir::Primitive& combiner, NodeId term, LoopSet loops) {
    return {combiner, builder_.constant(ir::identity_of(combiner, kernel_.nodes[term].dtype)),
            kernel_.trips(loops)};
  }

  void emit_loops(std::span<const LoopId> loops) {
    if (loops.empty()) return write_roots();
    for (const Root& root : kernel_.roots) hoist(nodes_of(root), set_of(loops));
    if (const Root& root = kernel_.roots[0]; root.running && is_ordered(loops[0])) {
      running_total_.emplace(new_total(*root.running, root.value, kernel_.ordered));
    }
    scalar_loop(loops[0], [&] { emit_loops(loops.subspan(1)); });
  }

  /// All values come before any store, because a root may overwrite an input.
  void write_roots() {
    for (const Root& root : kernel_.roots) value(root.value);
    for (const Root& root : kernel_.roots) store(buffers_[root.slot], root.offset, result_of(root));
  }

  Value result_of(const Root& root) {
    const Value term = value(root.value);
    if (root.atomic) {
      return combine(*root.atomic, load(buffers_[root.slot], root.offset, term.dtype), term);
    }
    if (!running_total_) return term;
    running_total_->add(term);
    return running_total_->value();
  }

  Value emit_reduction(NodeId id) override {
    const Node& node = kernel_.nodes[id];
    const NodeId term = node.operands[0];
    if (node.loops.empty()) return value(term);
    const ThreadTotal total = new_total(node.op.value().primitive(), term, set_of(node.loops));
    nest_around(
        term, node.loops, [&](LoopId loop, const Builder::Body& body) { scalar_loop(loop, body); },
        [&] { total.add(value(term)); });
    return total.value();
  }

  std::optional<ThreadTotal> running_total_;
};

class SerialControlEmitter final : public ControlEmitter {
 public:
  explicit SerialControlEmitter(Builder& builder) : ControlEmitter(builder) {}

 private:
  void emit_kernel(const Scope& scope, const Launch& launch) override {
    SerialKernelEmitter(builder_, launch.kernel, addresses(scope, launch.kernel.buffers)).emit();
  }

  void emit_host_call(const Scope& /*scope*/, const Step& /*step*/) override {
    detail::throw_internal_error("a GPU's thread cannot call the host", Location::current());
  }

  /// By elements, because a GPU would copy memory of unknown alignment byte by byte.
  void copy(Pointer target, Pointer source, const ir::Type& type) override {
    const auto copy_element = [&](Value i) {
      builder_.store(target, i, builder_.load(source, i, type.dtype));
    };
    if (type.bytes() > kMaxStackBuffer) {
      return builder_.for_loop(builder_.index(0), builder_.index(type.size()), builder_.index(1),
                               copy_element);
    }
    for (std::int64_t i = 0; i < type.size(); ++i) copy_element(builder_.index(i));
  }

  Value may_go_on() override { return builder_.constant(ir::Scalar::of(true)); }
};

}  // namespace

Grid emit_serial_control(Builder& builder, const Step& step, const std::string& name) {
  const auto reads = std::ssize(step.reads), writes = std::ssize(step.writes);
  const auto emit_body = [&](const Function& function) {
    SerialControlEmitter(builder).emit_control({step, detail::before(function.pointers, reads),
                                                detail::part(function.pointers, reads, writes),
                                                function.pointers.back()});
    return Value{};
  };
  builder.function({.name = name,
                    .kind = FunctionKind::kGpuKernel,
                    .pointers = static_cast<int>(reads + writes + 1),
                    .threads = 1},
                   emit_body);
  return {.blocks = 1, .threads = 1};
}

Grid emit_threaded_loop(Builder& builder, const Step& loop, const std::string& name) {
  const auto reads = std::ssize(loop.reads), writes = std::ssize(loop.writes);
  const std::int64_t trips = loop.as<Loop>()->trips.value_or(0);
  const Grid grid{.blocks = ir::ceil_div(trips, kRowThreads), .threads = kRowThreads};
  const auto emit_body = [&](const Function& function) {
    const Value trip = builder.block_index() * grid.threads + builder.thread_index();
    builder.if_then(trip < trips, [&] {
      SerialControlEmitter(builder).emit_trip({loop,
                                               detail::before(function.pointers, reads),
                                               detail::from(function.pointers, reads),
                                               {}},
                                              trip);
    });
    return Value{};
  };
  builder.function({.name = name,
                    .kind = FunctionKind::kGpuKernel,
                    .pointers = static_cast<int>(reads + writes),
                    .threads = grid.threads},
                   emit_body);
  return grid;
}

}  // namespace weft::lowering
