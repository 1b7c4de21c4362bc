// The environment variables that change how programs run, for debugging. Internal.
#pragma once

namespace weft::detail {

struct Switches {
  /// WEFT_DISABLE_JIT: functions and loop bodies are called on values, and not traced.
  bool disable_jit;
  /// WEFT_DEBUG_NANS: the first NaN throws.
  bool debug_nans;
  /// WEFT_WARN_RETRACES, which is on by default.
  bool warn_retraces;
};

/// They are read once, and only tests change them. Throws `Error` for a value that is neither on
/// nor off.
Switches& switches();

/// Whether `jit`, `pmap` and control flow should call the user's function as it is. They do not
/// while a program is being recorded, as for `make_ir`, nor while messages are.
bool should_skip_tracing();

}  // namespace weft::detail
