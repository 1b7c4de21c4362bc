// Safetensors: the header's length in eight bytes, the header, then the arrays with no gaps. The
// header is JSON: {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ...}. Internal.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/array.h"
#include "weft/library/io/input_file.h"
#include "weft/library/io/json.h"
#include "weft/library/io/path.h"
#include "weft/library/io/read_blocks.h"

namespace weft::io {

/// What the format lets a writer add to the header.
using Metadata = std::map<std::string, std::string>;

/// The strings in the object that `header` has under the key, if it has one.
Metadata parse_metadata(const Json& header, std::string_view key);

/// The names must differ. If a leaf is split across processes, they write the file together.
void write_safetensors(const Path& path, const std::vector<std::string>& names,
                       const std::vector<Array>& leaves, const Metadata& metadata);

/// Reads the header at once, and the arrays when they are asked for. A pipe cannot wait, so
/// all of it is read at once.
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
  Array read(const Entry& entry, const Destination& destination) const;

 private:
  void check_size(std::int64_t data_bytes) const;

  InputFile file_;
  /// Where the first array is in a file that is no pipe.
  std::int64_t data_start_ = 0;
  std::map<std::string, Array> piped_;
  std::vector<Entry> entries_;
  Metadata metadata_;
};

}  // namespace weft::io
