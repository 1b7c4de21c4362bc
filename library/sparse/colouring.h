// Getting many entries of a Jacobian from one product with it. Internal.
//
// Columns that share no row can have one colour, and forward mode along their sum gives all their
// entries. A tridiagonal matrix takes three colours at any size. One dense row would take a colour
// for each column, so reverse mode reads such rows, with colours of their own.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/library/sparse/lists.h"

namespace weft::sparse {

/// The products of one mode, which take an element for each source and give one for each target.
/// In forward mode the sources are the columns, and in reverse mode the rows.
struct Sweep {
  static constexpr int kNone = -1;

  std::int64_t colour_count = 0;
  /// For each source, or `kNone`.
  std::vector<std::int32_t> colours;
  /// For each entry, its place in the products [colour, target], or `kNone`.
  std::vector<std::int64_t> places;
};

struct Sweeps {
  Sweep forward, reverse;
};

enum class Modes : std::uint8_t { kForward, kReverse, kBoth };

/// Each entry of the pattern, which lists the columns of each row, has a place in one of the two.
Sweeps plan_sweeps(const Lists& pattern, Modes modes);

}  // namespace weft::sparse
