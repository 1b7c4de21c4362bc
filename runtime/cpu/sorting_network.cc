#include "weft/runtime/cpu/sorting_network.h"

#include <bit>
#include <cstring>

#include "weft/runtime/cpu/vectors.h"

namespace weft::runtime {

// Batcher's merge exchange, which takes any length.
SortingNetwork::SortingNetwork(std::int64_t length) {
  const auto top = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)) / 2);
  const auto add_round = [&](std::int64_t run, std::int64_t first, std::int64_t distance) {
    for (std::int64_t i = 0; i + distance < length; ++i) {
      if ((i & run) == first) pairs_.emplace_back(i, i + distance);
    }
  };
  for (std::int64_t run = top; run > 0; run /= 2) {
    add_round(run, 0, run);
    for (std::int64_t reach = top; reach > run; reach /= 2) add_round(run, run, reach - run);
  }
}

void SortingNetwork::sort(Column* columns) const {
  with_constant_size(widest_vector_bytes(), [&]<int kBytes> {
    with_vectors<kBytes>([&]() WEFT_INLINED {
      using Items = Vector<double, kBytes>;
      Column* const all = columns;
      for (const auto [low, high] : pairs_) {
#pragma unroll
        for (int row = 0; row < kRows; row += kBytes / sizeof(double)) {
          Items a, b;
          std::memcpy(&a, all[low].items + row, kBytes);
          std::memcpy(&b, all[high].items + row, kBytes);
          const Items lesser = a < b ? a : b, greater = b < a ? a : b;
          std::memcpy(all[low].items + row, &lesser, kBytes);
          std::memcpy(all[high].items + row, &greater, kBytes);
        }
      }
    });
  });
}

}  // namespace weft::runtime
