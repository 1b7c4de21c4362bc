// The cheapest way to cut a directed graph in two. Internal.
#pragma once

#include <limits>
#include <vector>

namespace weft::detail {

/// Makes many choices of yes or no at once, where each cost has the form "this one, but not that".
class MinCut {
 public:
  static constexpr double kForbidden = std::numeric_limits<double>::infinity();

  /// The choices are numbered from 0.
  explicit MinCut(int choices) : edges_of_(choices + 2) {}

  /// Two more choices, which have been made already.
  int always() const { return static_cast<int>(edges_of_.size()) - 2; }
  int never() const { return always() + 1; }

  /// It costs this much to take the first choice without the second.
  void charge(int taken, int left, double cost);
  /// Flags the fewest choices that have the least cost, which must be finite.
  std::vector<bool> solve() &&;

 private:
  /// Edges come in pairs, one for each direction.
  struct Edge {
    int to;
    double room;
  };

  /// By node: the edge by which a shortest path with room reaches it, or -1.
  std::vector<int> find_paths() const;

  std::vector<Edge> edges_;
  std::vector<std::vector<int>> edges_of_;
};

}  // namespace weft::detail
