// Replacing a file atomically. Internal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <sys/types.h>

namespace weft::io {

/// Writes to a temporary file beside the target, which takes the target's name in `commit`. Until
/// then the old file is untouched. A pipe or a device cannot be replaced, and is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  /// Helps to write the temporary file of this name, which another process has begun and commits.
  OutputFile(std::string path, const std::string& temporary_name);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Removes the temporary file, unless it was committed.
  ~OutputFile();

  void write(std::string_view bytes);
  /// Moves to a position for the next `write`.
  void seek(std::int64_t position);
  /// Waits until what has been written is on the disk.
  void sync();
  void commit();

  /// Without its folder. It is empty for a pipe or a device.
  std::string temporary_name() const;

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
