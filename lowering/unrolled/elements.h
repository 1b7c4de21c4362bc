// An array as a way to get the node of any of its elements, and the ops that only move elements.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "weft/ir/primitives.h"
#include "weft/lowering/unrolled/graph.h"

namespace weft::lowering::unrolled {

class Elements {
 public:
  using Rule = std::function<NodeId(const Position&)>;

  Elements() = default;
  Elements(ir::Type own_type, Rule rule)
      : type(std::move(own_type)), rule_(std::make_shared<const Rule>(std::move(rule))) {}

  NodeId at(const Position& position) const { return (*rule_)(position); }
  /// At a position of a larger array that it is broadcast to.
  NodeId broadcast_at(const Position& position) const;

  ir::Type type;
  /// If it is made of iotas and constants alone: how many ops each element goes through.
  std::optional<int> cost_to_generate;
  /// How many views of views it is. Reading it goes through them all.
  int depth = 0;

 private:
  std::shared_ptr<const Rule> rule_;
};

using Operands = std::vector<Elements>;

/// All positions of an array, in the order of memory.
std::vector<Position> positions_in(const Shape& shape);

/// The result of a gather, or of an op of the shape family. It adds nodes only when it is read.
Elements view(Graph& graph, const ir::Op& op, const Operands& operands, const ir::Type& type);

/// Where an element of a gather's or a scatter's windows lies in the array.
struct WindowElement {
  WindowElement(Graph& graph, const ir::Windows& windows, const Shape& array,
                std::span<const Elements> indices, const Position& at);

  Position position;
  /// False if the window is dropped.
  NodeId is_kept;
};

}  // namespace weft::lowering::unrolled
