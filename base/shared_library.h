// A library that is loaded at run time, so that Weft also runs where it is missing. Internal.
#pragma once

#include <string>
#include <vector>

namespace weft::detail {

/// It is never unloaded, because such libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Opens the first of the files that the loader finds, or else the first that is in one of
  /// `folders`, which may hold wildcards. If there is none, throws an `Error` that names `what` is
  /// missing.
  SharedLibrary(std::string what, const std::vector<std::string>& files,
                const std::vector<std::string>& folders = {});

  /// Throws `Error` if the library lacks the symbol.
  void* find(const char* symbol) const;
  bool has(const char* symbol) const;

 private:
  std::string what_;
  void* handle_ = nullptr;
};

}  // namespace weft::detail
