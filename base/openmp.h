// The OpenMP runtime that oneDNN and OpenBLAS use, whose threads Weft's kernels share. Internal.
//
// That is LLVM's, unless a program loaded GCC's before Weft. It belongs to the user, who may have
// limited it, bound it to cores, or be calling from inside a parallel region.
#pragma once

namespace weft::detail::openmp {

bool is_llvms();

/// Must surround calls of the runtime. LLVM's frees its state at the very end of `exit`, whatever
/// other threads do. So `exit` waits for the uses that have begun, and later ones never begin.
class Use {
 public:
  Use();
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use();
};

/// Comes before this thread's other calls. It is false once the thread is ending, because the
/// runtime may then have forgotten it.
bool join();

/// The cores of the process, however OpenMP has bound its threads.
int allowed_cores();
/// Lets a new thread run on all of those, and not only where its creator was bound.
void unbind_this_thread();

/// The size of team that the user has asked for on this thread.
int wanted_threads();
/// The largest team that this thread is certain to get, while its size is fixed by `FixedSize`.
int certain_threads();

/// Until the end of the scope, parallel regions of this thread have exactly this many threads.
class FixedSize {
 public:
  explicit FixedSize(int threads);
  FixedSize(const FixedSize&) = delete;
  FixedSize& operator=(const FixedSize&) = delete;
  ~FixedSize();

 private:
  Use use_;
  int threads_, outer_threads_;
  bool was_dynamic_;
};

/// Whether the threads of a region take on the floating-point state of the one that starts it.
bool passes_on_float_state();

using Task = void (*)(const void* closure, int thread, int threads);
/// Runs the task on each thread of a team, which may be smaller than was asked.
void run_on_team(int threads, Task task, const void* closure);

}  // namespace weft::detail::openmp
