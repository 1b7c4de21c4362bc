// Finds this process's GPUs. Internal.
#pragma once

#include <string>

namespace weft::runtime::cuda {

/// Whether there is a driver and a GPU that Weft can use.
bool is_usable();
/// At least 1. Throws an `Error` that says what is missing.
int gpu_count();
std::string gpu_name(int index);

}  // namespace weft::runtime::cuda
