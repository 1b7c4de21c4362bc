#include "weft/core/tree.h"

#include <algorithm>

#include "weft/base/fail.h"

namespace weft::detail {

void LeafCollector::leaf(const Array& array) { leaves.push_back(array); }

PathCollector::PathCollector() = default;
PathCollector::~PathCollector() = default;

void PathCollector::enter(std::string_view name) { names.emplace_back(name); }
void PathCollector::enter(std::int64_t position) { names.push_back(std::to_string(position)); }
void PathCollector::leave() { names.pop_back(); }

void PathCollector::leaf(const Array& /*array*/) { paths.push_back(path()); }

std::string PathCollector::path() const {
  std::string path;
  for (const std::string& name : names) path += (&name == names.data() ? "" : ".") + name;
  return path;
}

void throw_structure_mismatch(const std::vector<std::string>& first,
                              const std::vector<std::string>& second) {
  const auto [in_first, in_second] = std::ranges::mismatch(first, second);
  if (in_first == first.end() && in_second == second.end()) {
    fail("the trees differ in a member that is not an array; such members must be equal");
  }
  fail("the trees differ in structure, from \"{}\" on: one has {} arrays and the other {}",
       in_first == first.end() ? *in_second : *in_first, first.size(), second.size());
}

void check_leaf_count(std::size_t expected, std::size_t given, Location location) {
  const CallSite site("tree_unflatten", location);
  if (expected != given) fail("the tree has {} leaves, but {} were given", expected, given);
}

Array NextLeaf::operator()(const Array& old) const { return with_weakness(*next++, old.is_weak()); }

}  // namespace weft::detail
