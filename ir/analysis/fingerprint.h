// Exact structural keys for caches and for merging equal equations. Internal.
#pragma once

#include <string>

#include "weft/ir/program.h"

namespace weft::ir {

/// Bytes that are equal just when the ops are: floats by their bits, nested programs by structure,
/// closures by identity. Source locations and the numbering of variables do not count.
std::string fingerprint(const Op& op);
std::string fingerprint(const Program& program);

/// The same with closures by their names, so that two traces of one function are equal.
std::string loose_fingerprint(const Op& op);
std::string loose_fingerprint(const Program& program);

}  // namespace weft::ir
