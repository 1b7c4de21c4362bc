// Writing a zip archive, always as zip64, so that small files take the path of large ones.
// Internal.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "weft/library/io/output_file.h"

namespace weft::io::zip {

/// It replaces the file atomically, in `commit`.
class Writer {
 public:
  Writer(const std::string& path, bool deflates);

  /// The pieces together are the member's contents.
  void add(const std::string& name, std::initializer_list<std::string_view> pieces);
  void commit();

 private:
  void write(std::string_view bytes);

  std::string path_;
  OutputFile file_;
  bool deflates_;
  std::uint64_t position_ = 0, members_ = 0;
  std::string directory_;
};

}  // namespace weft::io::zip
