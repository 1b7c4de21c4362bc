// Finds this process's GPUs. Internal.
#pragma once

#include <string>
#include <string_view>

namespace weft::runtime::cuda {

/// Whether there is a driver and a GPU. If Weft cannot use them, it says why and gives false.
bool is_usable();

// The rest throws an `Error` that says what is missing.

/// At least 1. Processes on one machine divide its GPUs among them, if there are enough.
int gpu_count();
std::string gpu_name(int index);
/// The driver's number for one of this process's GPUs.
int ordinal_of(int index);
/// The newest chip whose code all the GPUs run: "sm_75", "sm_80" or "sm_90".
std::string_view common_chip();

}  // namespace weft::runtime::cuda
