// Where each element of each participant's result comes from. Internal.
//
// The program runs once more, one participant at a time, and each array travels with an array of
// the numbers of its elements' *nodes*. An op that only moves elements is applied to those numbers
// too. One that combines elements, or sends them, makes new nodes with edges to the old ones. For
// `x + ppermute(x, {{1, 0}})`, participant 0 ends with
//
//   sum ─┬─ input of participant 0
//        └─ message in round 0 ── input of participant 1
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "weft/transforms/rules/tables.h"

namespace weft::detail {

struct Provenance {
  /// One run of an equation.
  struct Step {
    const char* name;
    Location location;
    /// For a collective: one more than the latest round that its operand depends on, from 0.
    int round;
  };

  enum class Kind : std::uint8_t {
    kInput,
    /// Counts each of its edges, with its weight. A product does too.
    kSum,
    /// Such as a maximum, for which it matters only whether a contribution is there.
    kChoice,
    kMessage,
    /// The zero of a participant to which a `ppermute` sends nothing.
    kNothing,
    /// The result of an op whose elements cannot be followed. It has no edges.
    kUnknown,
  };

  struct Edge {
    int node;
    double weight = 1;
  };

  static constexpr int kNobody = -1;

  struct Node {
    Kind kind;
    /// `kNobody` inside a built-in reduction.
    int participant;
    int step = -1, first_edge = 0, edge_count = 0;
  };

  /// An element that a participant has at some step.
  struct Holding {
    int node, participant, step;
  };

  std::span<const Edge> edges_of(int node) const {
    return std::span(edges).subspan(nodes[node].first_edge, nodes[node].edge_count);
  }
  const Step& step_of(int node) const { return steps[nodes[node].step]; }

  /// Edges go to earlier nodes. Node 0 stands for all that depends on no input, and no edge goes
  /// there. The inputs follow, in the order of the outputs below.
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<Step> steps;
  /// The operands of each `ppermute` on the participants that are no source in it.
  std::vector<Holding> unsent;
  int input_count = 0;
  /// By leaf, then by participant, then by element.
  std::vector<int> outputs;
};

/// The arguments have a row for each participant. The elements of the last `followed` of them are
/// the inputs. Gives nothing if that would take too long, or if the function has a `pmap`.
std::optional<Provenance> provenance_of(const Traced& function, const Arrays& arguments,
                                        std::size_t followed, const BatchAxis& axis);

}  // namespace weft::detail
