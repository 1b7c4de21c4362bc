// A thread's floating-point state. The user's may round in another direction, trap, or flush
// subnormal numbers. Weft computes in its own, and gives the user's back with its flags unchanged.
#pragma once

#include <cstdint>

namespace weft::detail {

struct FloatState {
  /// The MXCSR register.
  std::uint32_t sse = 0;
  /// The control word and the flags for `long double`, which <cfenv> also reads.
  std::uint16_t x87 = 0;
  std::uint8_t x87_flags = 0;
  bool is_wefts = false;

  static FloatState current();
  /// The current state if that is Weft's already. Else it rounds to the nearest, never traps, and
  /// keeps subnormals.
  static FloatState of_weft();
  /// The one that this thread had when it last left the user's code.
  static FloatState of_user();

  FloatState flushing_subnormals(bool flushes) const;
  void install() const;
};

/// Installs a state until the end of the scope.
class FloatScope {
 public:
  explicit FloatScope(FloatState state = FloatState::of_weft()) : outer_(FloatState::current()) {
    state.install();
  }
  FloatScope(const FloatScope&) = delete;
  FloatScope& operator=(const FloatScope&) = delete;
  ~FloatScope() { outer_.install(); }

 private:
  FloatState outer_;
};

}  // namespace weft::detail
