#include "weft/transforms/checking/element_rules.h"

#include <algorithm>
#include <numeric>

#include "weft/core/ops/internal.h"
#include "weft/ir/analysis/kinds.h"

namespace weft::detail {
namespace {

using Kind = Provenance::Kind;
using Edges = std::vector<Provenance::Edge>;
using Nodes = std::vector<int>;

Array as_array(const Nodes& nodes, const Shape& shape) {
  return copy_from_host({i32, shape}, nodes.data());
}

int add_node(Provenance& graph, Kind kind, int participant, const Edges& edges = {}) {
  graph.nodes.push_back({kind, participant, static_cast<int>(graph.steps.size()) - 1,
                         static_cast<int>(graph.edges.size()), static_cast<int>(edges.size())});
  graph.edges.insert(graph.edges.end(), edges.begin(), edges.end());
  return static_cast<int>(graph.nodes.size()) - 1;
}

/// A function of a single element keeps that element's node.
int combined(Provenance& graph, const ir::Primitive& combiner, int participant, Edges edges) {
  std::erase_if(edges, [](const Provenance::Edge& e) { return e.node == 0 || e.weight == 0; });
  if (edges.empty()) return 0;
  if (edges.size() == 1 && edges[0].weight == 1) return edges[0].node;
  const bool counts = edges.size() == 1 || &combiner == &ir::kAdd || &combiner == &ir::kSub ||
                      &combiner == &ir::kMul || &combiner == &ir::kXor;
  return add_node(graph, counts ? Kind::kSum : Kind::kChoice, participant, edges);
}

/// Which operands the op only moves elements of. It has no such rule if this flags none.
Mask moved_operands(const ir::Op& op, std::size_t count) {
  Mask is_moved(count, op.family() == ir::Family::kShape);
  if (op.is(ir::kGather) || op.is(ir::kScatterSet)) is_moved[0] = true;
  if (op.is(ir::kScatterSet) || op.is(ir::kSelect)) is_moved[1] = true;
  if (op.is(ir::kSelect)) is_moved[2] = true;
  return is_moved;
}

Array after_elementwise(Provenance& graph, const ir::Op& op, std::span<const Followed> operands,
                        const Shape& shape, int participant) {
  const std::vector<Nodes> nodes = each(operands, [&](const Followed& x) {
    return strict::broadcast(x.nodes_or_zeros(), shape).to_vector<int>();
  });
  std::vector<std::vector<double>> values;
  if (op.is(ir::kMul) || op.is(ir::kDiv)) {
    values = each(operands, [&](const Followed& x) {
      const Array& v = x.value;
      const Array factor = is_complex(v.dtype()) ? where(imag(v) == 0, real(v), abs(v)) : v;
      return strict::broadcast(factor, shape).to_vector<double>();
    });
  }
  const auto weight = [&](std::size_t k, std::size_t e) {
    if (op.is(ir::kNeg) || (op.is(ir::kSub) && k == 1)) return -1.0;
    if (op.is(ir::kMul) && nodes[1 - k][e] == 0) return values[1 - k][e];
    if (op.is(ir::kMul) && nodes[0][e] == nodes[1][e]) return k == 0 ? 1.0 : 0.0;
    return op.is(ir::kDiv) && nodes[1][e] == 0 ? 1 / values[1][e] : 1.0;
  };
  Nodes results(nodes[0].size());
  for (std::size_t e = 0; e < results.size(); ++e) {
    Edges edges;
    for (std::size_t k = 0; k < nodes.size(); ++k) edges.push_back({nodes[k][e], weight(k, e)});
    results[e] = combined(graph, op.primitive(), participant, std::move(edges));
  }
  return as_array(results, shape);
}

Array after_reduction(Provenance& graph, const ir::Op& op, const Array& operand, const Shape& shape,
                      int participant) {
  const Dims& axes = op.as<ir::Reduce>().axes;
  const Dims kept = ir::drop(Dims::range(0, operand.ndim()), axes);
  const Nodes terms = strict::transpose(operand, ir::join(kept, axes)).to_vector<int>();
  const std::int64_t length = ir::product(ir::pick(operand.shape(), axes));
  Nodes results(ir::product(shape));
  for (std::int64_t e = 0; e < std::ssize(results); ++e) {
    const auto edge = [](int node) { return Provenance::Edge{node}; };
    results[e] = combined(graph, *op.primitive()->combiner, participant,
                          each(part(terms, e * length, length), edge));
  }
  return as_array(results, shape);
}

/// A gather of the same windows tells where each update goes.
Array after_scatter(Provenance& graph, const ir::Op& op, std::span<const Followed> operands,
                    const Shape& shape, int participant) {
  Nodes results = operands[0].nodes_or_zeros().to_vector<int>(), from_one(results.size());
  std::iota(from_one.begin(), from_one.end(), 1);
  const Arrays indices = each(operands.subspan(2), [](const Followed& x) { return x.value; });
  const Nodes targets =
      strict::gather(as_array(from_one, shape), indices, op.as<ir::Windows>()).to_vector<int>();
  const Nodes updates = operands[1].nodes_or_zeros().to_vector<int>();
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] == 0) continue;
    int& node = results[targets[i] - 1];
    node = combined(graph, *op.primitive()->combiner, participant, {{node}, {updates[i]}});
  }
  return as_array(results, shape);
}

Nodes sent_to(Provenance& graph, Nodes nodes, std::int64_t participant) {
  for (int& node : nodes) {
    if (node != 0) node = add_node(graph, Kind::kMessage, static_cast<int>(participant), {{node}});
  }
  return nodes;
}

std::vector<Nodes> after_ppermute(Provenance& graph, const ir::Op& op,
                                  const std::vector<Nodes>& operands) {
  std::vector<Nodes> results(operands.size());
  Mask sends(operands.size());
  for (const Dims& pair : op.as<ir::Collective>().groups) {
    results[pair[1]] = sent_to(graph, operands[pair[0]], pair[1]);
    sends[pair[0]] = true;
  }
  const int step = static_cast<int>(graph.steps.size()) - 1;
  for (int participant = 0; participant < std::ssize(operands); ++participant) {
    while (results[participant].size() < operands[participant].size()) {
      results[participant].push_back(add_node(graph, Kind::kNothing, participant));
    }
    if (sends[participant]) continue;
    for (const int node : operands[participant]) graph.unsent.push_back({node, participant, step});
  }
  return results;
}

/// What member `member` of a group gets from one of the other collectives. `terms` holds the
/// members' operands, or the reduction of those.
Nodes share_of(const ir::Op& op, const std::vector<Nodes>& terms, int member, int members) {
  const bool takes_a_part = op.is(ir::kPsumScatter) || op.is(ir::kAllToAll);
  const std::int64_t length = std::ssize(terms[0]) / (takes_a_part ? members : 1);
  Nodes share;
  for (const Nodes& term : terms) {
    const auto first = term.begin() + (takes_a_part ? member * length : 0);
    share.insert(share.end(), first, first + length);
  }
  return share;
}

std::vector<Nodes> after_built_in(Provenance& graph, const ir::Op& op,
                                  const std::vector<Nodes>& operands) {
  std::vector<Dims> groups = op.as<ir::Collective>().groups;
  if (groups.empty()) groups = {Dims::range(0, static_cast<int>(operands.size()))};
  std::vector<Nodes> results(operands.size());
  for (const Dims& group : groups) {
    std::vector<Nodes> terms = picked(operands, group);
    if (const ir::Primitive* combiner = op.primitive()->combiner) {
      Nodes totals(terms[0].size());
      for (std::size_t e = 0; e < totals.size(); ++e) {
        const auto edge = [&](const Nodes& term) { return Provenance::Edge{term[e]}; };
        totals[e] = combined(graph, *combiner, Provenance::kNobody, each(terms, edge));
      }
      terms = {totals};
    }
    for (int member = 0; member < group.size(); ++member) {
      results[group[member]] =
          sent_to(graph, share_of(op, terms, member, group.size()), group[member]);
    }
  }
  return results;
}

}  // namespace

Array Followed::nodes_or_zeros() const {
  return has_nodes() ? nodes : as_array(Nodes(value.size()), value.shape());
}

Array nodes_after(Provenance& graph, const ir::Op& op, std::span<const Followed> operands,
                  const Shape& shape, int participant) {
  const Mask is_moved = moved_operands(op, operands.size());
  if (std::ranges::none_of(flagged(operands, inverted(is_moved)), &Followed::has_nodes)) {
    Arrays inputs;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      inputs.push_back(is_moved[i] ? operands[i].nodes_or_zeros() : operands[i].value);
    }
    return bind_one(op, inputs);
  }
  if (op.family() == ir::Family::kElementwise) {
    return after_elementwise(graph, op, operands, shape, participant);
  }
  if (op.family() == ir::Family::kReduce && !ir::is_cumulative(op)) {
    return after_reduction(graph, op, operands[0].nodes, shape, participant);
  }
  if (op.family() == ir::Family::kIndex && op.primitive()->combiner &&
      std::ranges::none_of(operands.subspan(2), &Followed::has_nodes)) {
    return after_scatter(graph, op, operands, shape, participant);
  }
  return as_array(Nodes(ir::product(shape), add_node(graph, Kind::kUnknown, participant)), shape);
}

Arrays nodes_after_collective(Provenance& graph, const ir::Op& op,
                              std::span<const Followed> by_participant, const Shape& shape) {
  const std::vector<Nodes> operands =
      each(by_participant, [](const Followed& x) { return x.nodes_or_zeros().to_vector<int>(); });
  return each((op.is(ir::kPpermute) ? after_ppermute : after_built_in)(graph, op, operands),
              [&](const Nodes& nodes) { return as_array(nodes, shape); });
}

}  // namespace weft::detail
