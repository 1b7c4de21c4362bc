// Which devices a `pmap` runs on. Each is a rank of its launch. Internal.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/primitives.h"
#include "weft/runtime/device.h"

namespace weft::detail {

/// Throws `Error` unless this process has the devices for so many rows.
void check_enough_devices(std::int64_t rows, std::int64_t ranks_per_row);

/// The first device of each row, if every process maps so many rows.
std::vector<Device> row_devices_of_all_processes(std::int64_t rows, std::int64_t ranks_per_row);

/// The device of each rank, in all processes. A row with nested `pmap`s takes consecutive devices,
/// from its own on.
std::vector<Device> rank_devices(const ir::Pmap& pmap, std::int64_t ranks_per_row);

}  // namespace weft::detail
