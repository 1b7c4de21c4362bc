// Edmonds and Karp's method: the cut is where the greatest flow from `always` to `never` stops.
#include "weft/base/min_cut.h"

#include <algorithm>

namespace weft::detail {

void MinCut::charge(int taken, int left, double cost) {
  edges_of_[taken].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({left, cost});
  edges_of_[left].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({taken, 0});
}

std::vector<int> MinCut::find_paths() const {
  std::vector<int> reached_by(edges_of_.size(), -1), queue = {always()};
  for (std::size_t next = 0; next < queue.size() && reached_by[never()] < 0; ++next) {
    for (const int edge : edges_of_[queue[next]]) {
      const auto [to, room] = edges_[edge];
      if (room <= 0 || to == always() || reached_by[to] >= 0) continue;
      reached_by[to] = edge;
      queue.push_back(to);
    }
  }
  return reached_by;
}

std::vector<bool> MinCut::solve() && {
  std::vector<int> reached_by = find_paths();
  for (; reached_by[never()] >= 0; reached_by = find_paths()) {
    std::vector<int> path;
    for (int node = never(); node != always(); node = edges_[path.back() ^ 1].to)
      path.push_back(reached_by[node]);
    double flow = kForbidden;
    for (const int edge : path) flow = std::min(flow, edges_[edge].room);
    for (const int edge : path) {
      edges_[edge].room -= flow;
      edges_[edge ^ 1].room += flow;
    }
  }
  std::vector<bool> is_taken(always());
  for (int choice = 0; choice < always(); ++choice) is_taken[choice] = reached_by[choice] >= 0;
  return is_taken;
}

}  // namespace weft::detail
