// Reading an array from a file straight into the memory that will hold it. Internal.
//
// No whole copy is made on the way, whether the array is split over devices or changes its dtype.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/core/array.h"
#include "weft/library/io/input_file.h"

namespace weft::io {

/// Little-endian elements in row-major order, which the file is known to have.
struct StoredArray {
  const InputFile& file;
  std::int64_t position;
  ir::Type type;
};

/// What a stored array is to become.
struct Destination {
  DType dtype;
  std::optional<Sharding> sharding = {};

  friend bool operator==(const Destination&, const Destination&) = default;
};

/// Of an array that is split, only the blocks of this process are read.
Array read_blocks(const StoredArray& stored, const Destination& destination);

}  // namespace weft::io
