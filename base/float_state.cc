#include "weft/base/float_state.h"

#include <cfenv>

#include <fpu_control.h>
#include <xmmintrin.h>

namespace weft::detail {
namespace {

constexpr std::uint32_t kFlushBits = 0x8040;

/// Reading MXCSR or the flags takes ten times as long as writing, so it is done as seldom as can
/// be.
struct Thread {
  /// It is true to the registers only while it is Weft's, and then apart from the flags.
  FloatState installed;
  /// The user's state when it was last read.
  FloatState of_user;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Thread thread;

std::uint16_t read_x87_control() {
  std::uint16_t control = 0;
  _FPU_GETCW(control);
  return control;
}

std::uint8_t read_x87_flags() {
  std::uint16_t status = 0;
  __asm__ volatile("fnstsw %0" : "=a"(status));
  return status & _MM_EXCEPT_MASK;
}

/// The x87 unit would trap on a flag that is left over, once its exception is unmasked.
[[gnu::noinline]] void set_x87(std::uint16_t control, std::uint8_t flags) {
  std::fenv_t environment;
  std::fegetenv(&environment);
  environment.__control_word = control;
  environment.__status_word = flags;
  std::fesetenv(&environment);
}

}  // namespace

FloatState FloatState::current() {
  if (thread.installed.is_wefts) return thread.installed;
  return thread.of_user = {_mm_getcsr(), read_x87_control(), read_x87_flags()};
}

FloatState FloatState::of_weft() {
  if (thread.installed.is_wefts) return thread.installed;
  return {.sse = _MM_MASK_MASK, .x87 = _FPU_DEFAULT, .is_wefts = true};
}

FloatState FloatState::of_user() { return thread.installed.is_wefts ? thread.of_user : current(); }

FloatState FloatState::flushing_subnormals(bool flushes) const {
  FloatState changed = *this;
  changed.sse = flushes ? sse | kFlushBits : sse & ~kFlushBits;
  return changed;
}

// Weft's state has the user's flags, because changing a flag or raising a new one stalls a
// processor.
void FloatState::install() const {
  const bool stays_wefts = is_wefts && thread.installed.is_wefts;
  if (stays_wefts && sse == thread.installed.sse) return;
  if (!stays_wefts && (x87 != read_x87_control() || (!is_wefts && x87_flags != read_x87_flags()))) {
    set_x87(x87, x87_flags);
  }
  _mm_setcsr(is_wefts ? sse | (thread.of_user.sse & _MM_EXCEPT_MASK) : sse);
  thread.installed = *this;
}

}  // namespace weft::detail
