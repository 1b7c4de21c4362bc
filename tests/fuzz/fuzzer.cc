// libFuzzer's target for the reader that the variable READER names. `./dev fuzz` runs it.
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/readers.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer looks for this name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const reader = std::getenv("READER");
  weft::testing::reads(reader != nullptr ? reader : "",
                       {reinterpret_cast<const char*>(data), size});
  return 0;
}
