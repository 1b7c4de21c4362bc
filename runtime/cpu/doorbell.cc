#include "weft/runtime/cpu/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace weft::runtime {

// std::atomic::wait would spin first, even when threads outnumber cores.
void Doorbell::sleep() { syscall(SYS_futex, &asleep_, FUTEX_WAIT_PRIVATE, 1, nullptr, nullptr, 0); }

void Doorbell::wake() { syscall(SYS_futex, &asleep_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0); }

}  // namespace weft::runtime
