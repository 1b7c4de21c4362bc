// Tidies a kernel's graph once fusion has built it.
#include <algorithm>

#include "weft/base/fail.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/kernel/kernel.h"

namespace weft::lowering {
namespace {

NodeId resolve(const Kernel& kernel, NodeId id) {
  while (kernel.nodes[id].is<Pending>()) {
    detail::invariant(!kernel.nodes[id].operands.empty(), "a kernel's value was never defined");
    id = kernel.nodes[id].operands[0];
  }
  return id;
}

bool applies(const Node& node, const ir::Primitive& primitive) {
  return node.is<Apply>() && node.as<Apply>()->op.is(primitive);
}

void contract_multiplications(Kernel& kernel) {
  const auto count = static_cast<NodeId>(kernel.nodes.size());
  for (NodeId id = 0; id < count; ++id) {
    const Node sum = kernel.nodes[id];
    if (!applies(sum, ir::kAdd) && !applies(sum, ir::kSub)) continue;
    for (const int side : {0, 1}) {
      const Node product = kernel.nodes[resolve(kernel, sum.operands[side])];
      if (!product.is<Apply>() || !product.as<Apply>()->may_contract) continue;
      std::vector<NodeId> operands = {product.operands[0], product.operands[1],
                                      sum.operands[1 - side]};
      if (applies(sum, ir::kSub)) {
        NodeId& negated = operands[side == 0 ? 2 : 0];
        negated = kernel.apply(ir::kNeg, sum.dtype, {negated});
      }
      kernel.nodes[id] = {.kind = MultiplyAdd{},
                          .dtype = sum.dtype,
                          .operands = operands,
                          .location = sum.location};
      break;
    }
  }
}

/// Copies the nodes that the roots need, each after its children, and the buffers that they use.
class Compactor {
 public:
  explicit Compactor(Kernel& kernel) : kernel_(kernel), renamed_(kernel.nodes.size(), -1) {}

  void run() {
    const std::vector<ir::Var> buffers = std::exchange(kernel_.buffers, {});
    for (Root& root : kernel_.roots) {
      root.value = copy(root.value);
      root.offset = copy(root.offset);
      root.slot = kernel_.slot_of(buffers[root.slot]);
    }
    kernel_.nodes = std::move(live_);
    for (Node& node : kernel_.nodes) {
      if (Load* load = node.as<Load>()) load->slot = kernel_.slot_of(buffers[load->slot]);
    }
  }

 private:
  NodeId copy(NodeId id) {
    id = resolve(kernel_, id);
    if (renamed_[id] >= 0) return renamed_[id];
    Node node = kernel_.nodes[id];
    for (NodeId& operand : node.operands) operand = copy(operand);
    node.index = copy(node.index);
    live_.push_back(std::move(node));
    return renamed_[id] = static_cast<NodeId>(live_.size()) - 1;
  }

  Affine copy(const Affine& index) {
    Affine result = index.constant;
    for (const auto [node, factor] : index.summands)
      result = result + Affine::of(copy(node)) * factor;
    return result;
  }

  Kernel& kernel_;
  std::vector<NodeId> renamed_;
  std::vector<Node> live_;
};

std::vector<Affine*> all_indices(Kernel& kernel) {
  std::vector<Affine*> indices;
  for (Node& node : kernel.nodes) indices.push_back(&node.index);
  for (Root& root : kernel.roots) indices.push_back(&root.offset);
  return indices;
}

/// The kernel's nest, and that of each reduction.
std::vector<std::vector<LoopId>*> all_nests(Kernel& kernel) {
  std::vector<std::vector<LoopId>*> nests = {&kernel.nest};
  for (Node& node : kernel.nodes) {
    if (Fold* fold = node.as<Fold>()) nests.push_back(&fold->loops);
  }
  return nests;
}

/// Whether the two loops occur only as `outer * extent(inner) + inner`, and always nest that way.
bool move_together(Kernel& kernel, LoopId outer, LoopId inner) {
  const auto factor = [&](const Affine& index, LoopId loop) -> std::int64_t {
    for (const Affine::Summand& summand : index.summands) {
      if (kernel.nodes[summand.node].is_counter_of(loop)) return summand.factor;
    }
    return 0;
  };
  const auto is_linear = [&](const Affine* index) {
    return factor(*index, outer) == factor(*index, inner) * kernel.extents[inner];
  };
  const LoopSet both = set_of(outer) | set_of(inner);
  const auto are_neighbours = [&](const std::vector<LoopId>* nest) {
    const LoopId pair[] = {outer, inner};
    return (set_of(*nest) & both) == 0 || !std::ranges::search(*nest, pair).empty();
  };
  const LoopSet ordered = kernel.ordered & both;
  return (ordered == 0 || ordered == both) && std::ranges::all_of(all_indices(kernel), is_linear) &&
         std::ranges::all_of(all_nests(kernel), are_neighbours);
}

void merge_loops(Kernel& kernel, LoopId outer, LoopId inner) {
  kernel.extents[inner] *= std::exchange(kernel.extents[outer], 1);
  for (Affine* index : all_indices(kernel)) {
    std::erase_if(index->summands, [&](const auto& summand) {
      return kernel.nodes[summand.node].is_counter_of(outer);
    });
  }
  for (std::vector<LoopId>* nest : all_nests(kernel)) std::erase(*nest, outer);
  for (Root& root : kernel.roots) root.loops &= ~set_of(outer);
  for (Node& node : kernel.nodes) {
    if (Load* load = node.as<Load>()) std::erase(load->repeated_in, outer);
    if (const auto* counter = node.as<LoopIndex>())
      node.range = {0, kernel.extents[counter->loop] - 1};
  }
}

/// An elementwise kernel over [1000, 3] becomes one loop of 3000, which fills its vectors.
void coalesce_loops(Kernel& kernel) {
  for (const std::vector<LoopId>* nest : all_nests(kernel)) {
    for (auto i = std::ssize(*nest) - 1; i > 0; --i) {
      const LoopId outer = (*nest)[i - 1], inner = (*nest)[i];
      if (move_together(kernel, outer, inner)) merge_loops(kernel, outer, inner);
    }
  }
}

/// While values were pending, their dependences were only an upper bound.
void find_dependences(Kernel& kernel) {
  for (Node& node : kernel.nodes) {
    node.depends = 0;
    for (const NodeId child : node.children()) node.depends |= kernel.nodes[child].depends;
    if (const auto* counter = node.as<LoopIndex>()) node.depends = set_of(counter->loop);
    if (const Load* load = node.as<Load>()) node.depends |= set_of(load->repeated_in);
    node.depends &= ~set_of(node.folded_loops());
  }
}

class ByteWriter {
 public:
  template <class... Ts>
  void write(const Ts&... values) {
    (write_one(values), ...);
  }
  std::string bytes;

 private:
  template <class T>
  void write_one(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else {
      write(value.size());
      for (const auto& item : value) write(item);
    }
  }
  void write_one(const Affine::Summand& summand) { write(summand.node, summand.factor); }
  void write_one(const Affine& index) { write(index.constant, index.summands); }
  void write_one(const Root& root) {
    write(root.slot, root.offset, root.value, root.loops, root.row_size,
          root.totals_slot.value_or(-1));
    write(root.mode, root.combiner);
  }
  void write_one(const Node& node) {
    write(node.kind.index(), node.dtype, node.operands, node.index, node.range.low,
          node.range.high);
    if (const auto* counter = node.as<LoopIndex>()) write(counter->loop);
    if (const auto* quotient = node.as<Quotient>()) write(quotient->divisor);
    if (const auto* constant = node.as<Constant>()) write(constant->value.bits);
    if (const Load* load = node.as<Load>()) write(load->slot, load->repeated_in);
    if (const Apply* apply = node.as<Apply>()) write(ir::fingerprint(apply->op), apply->is_rough);
    if (const Fold* fold = node.as<Fold>()) write(fold->combiner, fold->loops, fold->is_product);
  }
};

}  // namespace

void Kernel::finish() {
  contract_multiplications(*this);
  Compactor(*this).run();
  coalesce_loops(*this);
  find_dependences(*this);
  position.clear();
  index_nodes_.clear();
}

std::string Kernel::fingerprint() const {
  ByteWriter writer;
  writer.write(nest, extents, ordered, nodes, roots);
  return std::move(writer.bytes);
}

}  // namespace weft::lowering
