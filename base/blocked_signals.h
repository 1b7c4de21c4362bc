// Keeps the threads that Weft starts from taking the user's signals. Internal.
#pragma once

#include <csignal>
#include <initializer_list>

#include <pthread.h>

namespace weft::detail {

/// A thread that is started in this scope gets only its own faults and a profiler's ticks.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT, SIGPROF}) {
      sigdelset(&blocked, own);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &outer_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &outer_, nullptr); }

 private:
  sigset_t outer_{};
};

}  // namespace weft::detail
