// Gives any bytes to one of the readers that Weft wrote.
#pragma once

#include <string_view>

namespace weft::testing {

/// Tells whether the reader ("ir", "npy", "npz", "safetensors" or "idx") accepts the bytes. What it
/// accepts must survive being written and read again. Any outcome but that or an `Error` is thrown
/// on.
bool reads(std::string_view reader, std::string_view bytes);

}  // namespace weft::testing
