#include "weft/core/tree.h"

#include <algorithm>

#include "weft/ir/fail.h"

namespace weft::detail {

void PathCollector::leaf(const Array& /*array*/) {
  std::string path;
  for (const std::string& name : names) path += (&name == names.data() ? "" : ".") + name;
  paths.push_back(std::move(path));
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

}  // namespace weft::detail
