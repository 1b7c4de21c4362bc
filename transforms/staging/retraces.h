// The warning for a function that keeps being traced, which names the argument that changes.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/transforms/staging/staged.h"

namespace weft::detail {

/// Follows the traces of one function. Threads may share it.
class RetraceWatch {
 public:
  /// Notes trace number `count`, and at one count writes a warning to `std::cerr`.
  void note(int count, const Site& site, const std::function<void(ArgumentParts&)>& list_arguments);

 private:
  using Part = ArgumentParts::Part;

  std::string cause() const;
  bool is_container(const std::string& path) const;

  std::mutex mutex_;
  /// The different values that each part has had. A map has its size and keys at one path, so the
  /// parts of a path are numbered.
  std::map<std::pair<std::string, int>, std::vector<Part>> values_;
};

}  // namespace weft::detail
