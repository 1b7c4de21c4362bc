#include "weft/ir/float_state.h"

#include <cfenv>

#include <fpu_control.h>
#include <xmmintrin.h>

namespace weft::detail {
namespace {

constexpr std::uint32_t kFlushBits = 0x8040;

struct Thread {
  /// What `install` has left while the state is Weft's. Reading a register would cost more.
  FloatState installed;
  FloatState of_user;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Thread thread;

FloatState read_registers() {
  FloatState state{.sse = _mm_getcsr()};
  _FPU_GETCW(state.x87);
  std::uint16_t status = 0;
  __asm__ volatile("fnstsw %0" : "=a"(status));
  state.x87_flags = status & _MM_EXCEPT_MASK;
  return state;
}

/// The x87 unit would trap on a flag that is left over, once its exception is unmasked.
void set_x87(std::uint16_t control, std::uint8_t flags) {
  std::fenv_t environment;
  std::fegetenv(&environment);
  environment.__control_word = control;
  environment.__status_word = flags;
  std::fesetenv(&environment);
}

}  // namespace

FloatState FloatState::current() {
  return thread.installed.is_wefts ? thread.installed : read_registers();
}

FloatState FloatState::of_weft() {
  if (thread.installed.is_wefts) return thread.installed;
  return {.sse = _MM_MASK_MASK, .x87 = _FPU_DEFAULT, .is_wefts = true};
}

FloatState FloatState::of_user() {
  return thread.installed.is_wefts ? thread.of_user : read_registers();
}

FloatState FloatState::flushing_subnormals(bool flushes) const {
  FloatState changed = *this;
  changed.sse = flushes ? sse | kFlushBits : sse & ~kFlushBits;
  return changed;
}

// Writing a register stalls the processor, so one that is right is left alone. Flags that are
// raised do not matter to Weft.
void FloatState::install() const {
  if (is_wefts && thread.installed.is_wefts && sse == thread.installed.sse) return;
  const FloatState before = read_registers();
  if (!thread.installed.is_wefts) thread.of_user = before;
  if (x87 != before.x87 || (!is_wefts && x87_flags != before.x87_flags)) set_x87(x87, x87_flags);
  const std::uint32_t wanted = is_wefts ? sse | (before.sse & _MM_EXCEPT_MASK) : sse;
  if (wanted != before.sse) _mm_setcsr(wanted);
  thread.installed = *this;
}

}  // namespace weft::detail
