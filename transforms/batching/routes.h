// Moving rows between devices that each hold several, so that only those that cross are sent.
// Internal.
//
// With four rows on each device, a shift by one wants row 3 of the device before, and then its own
// rows 0 to 2. That becomes a `ppermute` of one row, and a gather from the five that are then here.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/core/bind.h"
#include "weft/ir/primitives.h"

namespace weft::detail {

/// A list for each device. All have one length.
template <class T>
using ByDevice = std::vector<std::vector<T>>;

/// Stands for a row of filling.
inline constexpr int kNoRow = -1;

struct RowOnDevice {
  int device = 0, row = kNoRow;
};

// `devices` has no axes if there is only this one.

/// The rows of its own `rows` that each device lists. Nothing is bound if they are all in order.
Array own_rows(const Array& rows, const ByDevice<int>& wanted, const ir::Collective& devices,
               ir::Scalar filling = {});

/// The rows that each device lists, wherever they are. One that is listed twice travels once.
Array fetched_rows(const Array& rows, const ByDevice<RowOnDevice>& wanted,
                   const ir::Collective& devices, ir::Scalar filling = {});

}  // namespace weft::detail
