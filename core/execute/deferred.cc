#include "weft/core/execute/deferred.h"

#include <algorithm>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <unordered_map>
#include <utility>

#include "weft/base/agenda.h"
#include "weft/base/fail.h"
#include "weft/base/large_stack.h"
#include "weft/base/lists.h"
#include "weft/core/execute/eager.h"
#include "weft/core/execute/executable.h"
#include "weft/core/storage.h"
#include "weft/core/switches.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/transfer.h"

namespace weft::detail {
namespace {

/// A chain of ops is computed when it gets this long, which bounds the size of a program.
constexpr int kMaxDepth = 256;

struct DeferredNode : DataNode {
  std::optional<ir::Op> op;
  Arrays operands;
  Location location;
  /// The length of the longest chain of deferred ops that ends here.
  int depth;

  void forget_op() {
    op.reset();
    operands.clear();
  }
};
using SharedNode = std::shared_ptr<DeferredNode>;

struct PlaceholderNode : DeferredNode {
  std::optional<Sharding> sharding;
};

/// Handles see the node as constant, but it is made mutable, so that it can be filled in.
SharedNode deferred_node(const Array& array) {
  return std::static_pointer_cast<DeferredNode>(std::const_pointer_cast<Node>(Access::node(array)));
}

/// The deferred ops that one array needs, as a program.
class Graph {
 public:
  explicit Graph(const Array& root) {
    add(root);
    members_.back().outside_users = 1;
  }

  void run() && {
    {
      const SiteScope at_once(current_site());
      only_copies_its_results() ? run_one_by_one() : run_compiled();
    }
    for (const Member& member : members_) member.node->forget_op();
  }

 private:
  struct Member {
    SharedNode node;
    ir::Var var;
    /// The references to it other than this graph's. If there are any, it is a result.
    std::int64_t outside_users;
  };

  ir::Var add(const Array& array) {
    if (!is_deferred(array)) return input_for(array);
    if (is_placeholder(array)) {
      fail("this {} comes from eval_shape, so it has no elements; load or compute them first",
           array.type());
    }
    if (const auto known = positions_.find(Access::node(array).get()); known != positions_.end()) {
      --members_[known->second].outside_users;
      return members_[known->second].var;
    }
    const std::int64_t other_users = Access::node(array).use_count() - 1;
    SharedNode node = deferred_node(array);
    const auto inputs = each(node->operands, [&](const Array& operand) { return add(operand); });
    const ir::Var var = builder_.add(*node->op, inputs, node->location).front();
    positions_[node.get()] = members_.size();
    members_.push_back({std::move(node), var, other_users});
    return var;
  }

  /// Numbers are inputs too, so that other numbers need no new compile.
  ir::Var input_for(const Array& array) {
    const ir::Scalar* number = literal_value(array);
    const auto [entry, is_new] = input_vars_.try_emplace(
        {number ? nullptr : Access::node(array).get(), number ? *number : ir::Scalar()});
    if (!is_new) return entry->second;
    inputs_.push_back(array);
    return entry->second = builder_.add_input(array.type());
  }

  bool is_on_mesh() const { return std::ranges::any_of(inputs_, detail::is_on_mesh); }

  /// Then a compiler could save little, and would have to run again for each new offset.
  bool only_copies_its_results() const {
    if (is_on_mesh()) return false;
    double copied = 0, kept = 0;
    for (const auto& [node, var, outside_users] : members_) {
      const auto bytes = static_cast<double>(node->type.bytes());
      if (outside_users > 0) kept += bytes;
      if (node->op->is(ir::kReshape)) continue;
      if (!only_copies(*node->op)) return false;
      copied += bytes;
    }
    return copied <= 1.25 * kept;
  }

  void run_one_by_one() const {
    for (const Member& member : members_) {
      fill(*member.node, compute(*member.node->op, member.node->operands).front());
    }
  }

  void run_compiled() {
    std::vector<Member> results = members_;
    std::erase_if(results, [](const Member& member) { return member.outside_users == 0; });
    const ir::Program program =
        std::move(builder_).build(each(results, [](const Member& member) { return member.var; }));
    const RunOptions options =
        is_on_mesh() ? RunOptions{.is_eager = true} : RunOptions{results.back().node->device};
    const Arrays values = compile(program)->run(inputs_, options);
    for (std::size_t i = 0; i < results.size(); ++i) fill(*results[i].node, values[i]);
  }

  static void fill(DeferredNode& node, const Array& value) {
    const DataNode& data = *data_of(value);
    node.is_on_mesh = data.is_on_mesh;
    if (data.layout) {
      node.device = data.device;
      node.layout = data.layout;
      node.shards = data.shards;
      return;
    }
    node.buffer = data.device == node.device
                      ? data.buffer
                      : runtime::moved_to(runtime::memory_of(node.device), data.buffer);
  }

  ir::ProgramBuilder builder_;
  /// Each comes after its operands.
  std::vector<Member> members_;
  std::unordered_map<const Node*, std::size_t> positions_;
  Arrays inputs_;
  std::map<std::pair<const Node*, ir::Scalar>, ir::Var> input_vars_;
};

class DeferredArrays final : public Agenda {
 public:
  void add(const SharedNode& node) { nodes_.push_back(node); }

  /// The last comes first, and so takes with it the earlier ones that only it refers to. Those that
  /// share nothing, as the leaves of a tree, get a program each, which equal ones compile once.
  void finish() override {
    std::erase_if(nodes_, [](const auto& node) { return !is_deferred(Access::wrap(node.lock())); });
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      if (const Array array = Access::wrap(node->lock()); is_deferred(array)) {
        compute_deferred(array);
      }
    }
  }

 private:
  std::vector<std::weak_ptr<DeferredNode>> nodes_;
};

bool is_plain_computation(const ir::Op& op) {
  using enum ir::Family;
  const ir::Family family = op.family();
  return family != kHost && family != kCall && family != kControl && family != kCollective;
}

}  // namespace

bool can_defer(const ir::Op& op, std::span<const Array> operands) {
  // A list that grows would be a new program each time.
  if (op.is(ir::kConcatenate) && std::ssize(operands) > lowering::kMaxFusedConcatenation) {
    return false;
  }
  // A NaN must be reported by the op that makes it.
  return may_defer() && is_plain_computation(op) && !switches().debug_nans;
}

Array defer(const ir::Op& op, std::span<const Array> operands, ir::Type result) {
  int depth = 1;
  for (const Array& operand : operands) {
    if (is_deferred(operand)) depth = std::max(depth, deferred_node(operand)->depth + 1);
  }
  Array array = Access::wrap(
      std::make_shared<DeferredNode>(DeferredNode{{{Node::Kind::kData, std::move(result)},
                                                   home_device(operands),
                                                   {},
                                                   {},
                                                   {},
                                                   std::ranges::any_of(operands, is_on_mesh)},
                                                  op,
                                                  joined(operands),
                                                  current_site().location,
                                                  depth}));
  if (!current_agenda()) open_agenda(std::make_unique<DeferredArrays>());
  static_cast<DeferredArrays*>(current_agenda())->add(deferred_node(array));
  if (depth == kMaxDepth) compute_deferred(array);
  return array;
}

Array placeholder(ir::Type type, std::optional<Sharding> sharding) {
  auto node = std::make_shared<PlaceholderNode>();
  node->kind = Node::Kind::kData;
  node->type = std::move(type);
  node->sharding = std::move(sharding);
  return Access::wrap(std::move(node));
}

bool is_placeholder(const Array& array) { return is_deferred(array) && !deferred_node(array)->op; }

const Sharding* declared_sharding(const Array& array) {
  if (!is_placeholder(array)) return sharding_of(array);
  const auto& sharding = static_cast<const PlaceholderNode&>(*Access::node(array)).sharding;
  return sharding ? &*sharding : nullptr;
}

void compute_deferred(const Array& array) try {
  const UnwatchedReads own_handles;
  on_large_stack([&] { Graph(array).run(); });
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

}  // namespace weft::detail
