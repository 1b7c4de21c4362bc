// Replacing a file atomically. Internal.
#pragma once

#include <string>
#include <string_view>

#include <sys/types.h>

#include "weft/core/array.h"

namespace weft::io {

/// Writes to a temporary file beside the target, which takes the target's name in `commit`. Until
/// then the old file is untouched. A pipe or a device cannot be replaced, and is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Removes the temporary file, unless it was committed.
  ~OutputFile();

  void write(std::string_view bytes);
  /// Writes the elements in row-major order, little-endian.
  void write_elements(const Array& array);
  void commit();

 private:
  void check(bool succeeded) const;
  void create_temporary(mode_t mode);

  std::string path_;
  /// The path with symbolic links followed, so that a link stays a link.
  std::string target_;
  std::string temporary_;
  int descriptor_ = -1;
};

}  // namespace weft::io
