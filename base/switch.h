// Environment variables that turn something on or off. Internal.
#pragma once

namespace weft::detail {

/// Throws `Error` for a value that means neither.
bool read_switch(const char* name, bool by_default);

}  // namespace weft::detail
