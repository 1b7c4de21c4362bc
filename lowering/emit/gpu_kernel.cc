// There are two ways to launch. If the kernel has long reductions that are the same for a whole
// row, a block takes a row: its threads stride over the reductions together, and then over the row.
// Otherwise a thread takes an element.
#include "weft/lowering/emit/gpu_kernel.h"

#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/emit/graph.h"

namespace weft::lowering {
namespace {

constexpr int kWarpSize = 32, kMaxThreads = 256;

struct Mapping {
  /// The nest's loops: spread over blocks, spread over threads, and run by each thread in turn.
  std::vector<LoopId> by_block, by_thread, serial;
  bool has_rows = false;
  Grid grid = {};
};

/// Whether neighbouring trips of the loop load neighbouring elements somewhere in the kernel.
bool is_contiguous(const Kernel& kernel, LoopId loop) {
  return std::ranges::any_of(kernel.nodes, [&](const Node& node) {
    return node.kind == Node::Kind::kLoad &&
           std::ranges::any_of(node.index.summands, [&](const Affine::Summand& summand) {
             return summand.factor == 1 && kernel.nodes[summand.node].depends == set_of(loop);
           });
  });
}

Mapping choose_mapping(const Kernel& kernel) {
  LoopSet row_loops = 0;
  std::int64_t longest = 0;
  for (const Node& node : kernel.nodes) {
    if (node.kind != Node::Kind::kReduce || node.loops.empty() || kernel.ordered != 0) continue;
    const std::int64_t length = kernel.trips(set_of(node.loops));
    if (length < kWarpSize || !is_contiguous(kernel, node.loops.back())) continue;
    row_loops |= node.depends & set_of(kernel.nest);
    longest = std::max(longest, length);
  }
  Mapping mapping{.by_block = {}, .by_thread = {}, .serial = {}, .has_rows = longest > 0};
  for (const LoopId loop : kernel.nest) {
    const bool is_ordered = (kernel.ordered & set_of(loop)) != 0;
    const bool is_row = (row_loops & set_of(loop)) != 0;
    (is_ordered ? mapping.serial : is_row ? mapping.by_block : mapping.by_thread).push_back(loop);
  }
  const std::int64_t elements = kernel.trips(set_of(mapping.by_thread));
  const auto threads = static_cast<int>(std::min<std::int64_t>(
      kMaxThreads, ir::ceil_div(std::max(longest, elements), kWarpSize) * kWarpSize));
  mapping.grid = {
      mapping.has_rows ? kernel.trips(set_of(mapping.by_block)) : ir::ceil_div(elements, threads),
      threads};
  return mapping;
}

class GpuKernelEmitter final : public GraphEmitter {
 public:
  GpuKernelEmitter(Builder& builder, const Kernel& kernel, const Mapping& mapping,
                   std::vector<Pointer> buffers)
      : GraphEmitter(builder, kernel, std::move(buffers)), mapping_(mapping) {}

  void emit() {
    const Value block = builder_.block_index(), thread = builder_.thread_index();
    const std::int64_t elements = kernel_.trips(set_of(mapping_.by_thread));
    if (!mapping_.has_rows) {
      const Value element = block * mapping_.grid.threads + thread;
      return builder_.if_then(element < elements, [&] {
        within(unflatten(element, mapping_.by_thread), [&] { emit_serial(mapping_.serial); });
      });
    }
    within(unflatten(block, mapping_.by_block), [&] {
      threads_agree_ = true;
      for (const Root& root : kernel_.roots) hoist(nodes_of(root), set_of(mapping_.by_thread));
      strided_loop(mapping_.by_thread, [&] { write_roots(); });
    });
  }

 private:
  void emit_serial(std::span<const LoopId> loops) {
    if (loops.empty()) return write_roots();
    scalar_loop(loops.front(), [&] { emit_serial(loops.subspan(1)); });
  }

  /// All values come before any store, because a root may overwrite an input.
  void write_roots() {
    for (const Root& root : kernel_.roots) value(root.value);
    for (const Root& root : kernel_.roots) {
      // A root of the outer loops is written only where the inner ones start.
      Value is_first = builder_.constant(ir::Scalar::of(true));
      for (const LoopId loop : kernel_.nest) {
        if ((root.loops & set_of(loop)) == 0) is_first = is_first & (counter(loop).first == 0);
      }
      builder_.if_then(is_first, [&] {
        within({}, [&] { store(buffers_[root.slot], root.offset, value(root.value)); });
      });
    }
  }

  /// The threads of a block take turns at the trips of these loops.
  void strided_loop(std::span<const LoopId> loops, const Builder::Body& body) {
    const bool agreed = std::exchange(threads_agree_, false);
    builder_.for_loop(builder_.thread_index(), builder_.index(kernel_.trips(set_of(loops))),
                      builder_.index(mapping_.grid.threads),
                      [&](Value flat) { within(unflatten(flat, loops), body); });
    threads_agree_ = agreed;
  }

  Value emit_reduction(NodeId id) override {
    const Node& node = kernel_.nodes[id];
    const NodeId term = node.operands[0];
    const ir::Primitive& combiner = node.op.value().primitive();
    const Value zero = builder_.index(0);
    const Pointer total = builder_.stack(itemsize(node.dtype));
    builder_.store(total, zero, builder_.constant(ir::identity_of(combiner, node.dtype)));
    const auto fold = [&] {
      const Value next = value(term);
      builder_.store(total, zero, combine(combiner, builder_.load(total, zero, node.dtype), next));
    };

    if (threads_agree_ && kernel_.trips(set_of(node.loops)) >= kWarpSize) {
      hoist({&term, 1}, set_of(node.loops));
      strided_loop(node.loops, fold);
      return fold_block(combiner, builder_.load(total, zero, node.dtype));
    }
    nest_around(
        term, node.loops, [&](LoopId loop, const Builder::Body& body) { scalar_loop(loop, body); },
        fold);
    return builder_.load(total, zero, node.dtype);
  }

  /// Folds one value from each thread of the block, and gives the result to all of them.
  Value fold_block(const ir::Primitive& combiner, Value own) {
    for (int mask = kWarpSize / 2; mask > 0; mask /= 2) {
      own = combine(combiner, own, builder_.shuffle_xor(own, mask));
    }
    const int warps = mapping_.grid.threads / kWarpSize;
    if (warps == 1) return own;

    const Value thread = builder_.thread_index();
    const Pointer by_warp = builder_.shared(std::int64_t{warps} * itemsize(own.dtype));
    builder_.if_then(thread % kWarpSize == 0,
                     [&] { builder_.store(by_warp, thread / kWarpSize, own); });
    builder_.barrier();
    Value total = builder_.load(by_warp, builder_.index(0), own.dtype);
    for (int warp = 1; warp < warps; ++warp) {
      total = combine(combiner, total, builder_.load(by_warp, builder_.index(warp), own.dtype));
    }
    // In a loop, the next trip must not overwrite what a slow warp is still reading.
    builder_.barrier();
    return total;
  }

  const Mapping& mapping_;
  /// Whether all threads of the block come here together, with the same counters.
  bool threads_agree_ = false;
};

}  // namespace

Grid emit_gpu_kernel(Builder& builder, const Kernel& kernel, const std::string& name) {
  const Mapping mapping = choose_mapping(kernel);
  builder.function({.name = name,
                    .kind = FunctionKind::kGpuKernel,
                    .pointers = static_cast<int>(kernel.buffers.size()),
                    .threads = mapping.grid.threads},
                   [&](const Function& function) {
                     GpuKernelEmitter(builder, kernel, mapping, function.pointers).emit();
                     return Value{};
                   });
  return mapping.grid;
}

}  // namespace weft::lowering
