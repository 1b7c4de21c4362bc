// An exported function, linked statically with caller.c by a C compiler alone.
//
// With WEFT_AARCH64 set to the folder of third_party/aarch64.yml's environment, every function is
// exported for aarch64, and runs under qemu.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "weft/weft.h"

namespace weft::testing {

/// The start of a command that compiles C.
std::string c_compiler();
/// The targets that can run here, from the least to "native".
std::vector<std::string> runnable_targets();

class Linked {
 public:
  using Arrays = std::vector<Array>;

  Linked(const std::function<Arrays(const Arrays&)>& f, const Arrays& like,
         const std::string& target = runnable_targets().back());

  struct Outcome {
    std::int64_t status;
    Arrays results;
  };
  /// If `is_in_place`, each result takes the memory of an argument of its type while there is one.
  /// Throws if the process fails.
  Outcome run(const Arrays& arguments, bool is_in_place = false) const;

  const std::string& header() const { return header_; }
  std::int64_t workspace_bytes() const;
  std::filesystem::path object() const { return program_.parent_path() / "subject.o"; }

 private:
  std::filesystem::path program_;
  std::string header_;
  std::vector<ir::Type> result_types_;
};

}  // namespace weft::testing
