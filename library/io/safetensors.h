// Safetensors: the header's length in eight bytes, the header, then the arrays with no gaps. The
// header is JSON: {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ...}. Internal.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "weft/core/array.h"
#include "weft/library/io/input_file.h"
#include "weft/library/io/path.h"

namespace weft::io {

/// What the format lets a writer add to the header.
using Metadata = std::map<std::string, std::string>;

/// The names must differ. If a leaf is split across processes, they write the file together.
void write_safetensors(const Path& path, const std::vector<std::string>& names,
                       const std::vector<Array>& leaves, const Metadata& metadata);

/// Reads the header at once, and the arrays when they are asked for.
class SafetensorsReader {
 public:
  struct Entry {
    std::string name;
    ir::Type type;
    std::int64_t begin;
    std::int64_t end;
  };

  explicit SafetensorsReader(const Path& path);

  const InputFile& file() const { return file_; }
  /// In the order of their data.
  const std::vector<Entry>& entries() const { return entries_; }
  const Metadata& metadata() const { return metadata_; }
  /// Those that have a sharding go straight to their blocks.
  std::map<std::string, Array> read_arrays(const std::map<std::string, Sharding>& shardings = {});

 private:
  InputFile file_;
  std::vector<Entry> entries_;
  Metadata metadata_;
};

}  // namespace weft::io
