// The C header of an exported function. Internal.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "weft/ir/type.h"

namespace weft::aot {

struct Parameter {
  std::string name;
  ir::Type type;
  bool is_result;
};

struct Interface {
  std::string name, target;
  std::vector<Parameter> parameters;
  std::int64_t workspace_bytes;
  /// What each status from 1 on means.
  std::vector<std::string> failures;
};

/// Text that is valid C99 and C++.
std::string header_for(const Interface& interface);

}  // namespace weft::aot
