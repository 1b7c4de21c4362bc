#include "weft/library/sparse/lists.h"

#include <numeric>

namespace weft::sparse {

std::vector<std::int32_t> Lists::owners() const {
  std::vector<std::int32_t> owners;
  owners.reserve(items.size());
  for (std::int32_t i = 0; i < size(); ++i) owners.resize(starts[i + 1], i);
  return owners;
}

Lists Lists::transposed() const {
  Lists result{size(), items, std::vector<std::int64_t>(width + 1)};
  for (const std::int32_t item : items) ++result.starts[item + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<std::int64_t> next = result.starts;
  for (std::int32_t i = 0; i < size(); ++i) {
    for (const std::int32_t item : (*this)[i]) result.items[next[item]++] = i;
  }
  return result;
}

}  // namespace weft::sparse
