// The names of files.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

namespace weft::io {

/// A file's name, from any string or a `std::filesystem::path`, whose header is slow to compile.
class Path {
 public:
  template <std::convertible_to<std::string_view> Text>
  Path(const Text& text) : text_(std::string_view(text)) {}
  template <class FilesystemPath>
    requires std::same_as<typename FilesystemPath::string_type, std::string>
  Path(const FilesystemPath& path) : text_(path.native()) {}

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace weft::io
