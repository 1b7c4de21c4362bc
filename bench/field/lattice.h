// An input that Weft's side of molecules.cc shares with the one in plain C++.
#pragma once

#include <vector>

namespace bench {

/// For each site of a periodic cube, the 81 within sqrt(6) spacings, its own among them.
inline std::vector<int> lattice_neighbours(int side) {
  std::vector<int> list;
  for (int p = 0; p < side * side * side; ++p)
    for (int a = -2; a <= 2; ++a)
      for (int b = -2; b <= 2; ++b)
        for (int c = -2; c <= 2; ++c)
          if (a * a + b * b + c * c <= 6)
            list.push_back(
                ((p / side / side + a + side) % side * side + (p / side + b + side) % side) * side +
                (p + c + side) % side);
  return list;
}

}  // namespace bench
