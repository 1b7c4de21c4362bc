#include "examples/common/output.h"

#include <cerrno>
#include <filesystem>
#include <system_error>

#include <unistd.h>

#include "weft/runtime/device.h"

namespace examples {

void print_once(std::FILE* stream, const std::string& text) {
  if (weft::process_index() != 0) return;
  fmt::print(stream, "{}", text);
  if (std::fflush(stream) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void check_writable(const std::string& path) {
  namespace fs = std::filesystem;
  const fs::path nearest =
      fs::exists(path) ? fs::path(path) : fs::absolute(path).parent_path() / "";
  const int error = fs::is_directory(path)               ? EISDIR
                    : access(nearest.c_str(), W_OK) == 0 ? 0
                                                         : errno;
  if (error != 0) {
    throw std::system_error(error, std::generic_category(), path + ": cannot write the file");
  }
}

}  // namespace examples
