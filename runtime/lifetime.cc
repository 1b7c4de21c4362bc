// Makes the library's state, LLVM's too, outlive the user's static and thread-local variables,
// whose destructors may still call Weft. The linker's --wrap sends here every destructor that code
// in libweft.so registers. That includes `atexit`, so use `on_exit`. tools/libweft.lds drops the
// destructors of C code.
#include <climits>
#include <memory>

#include <pthread.h>

#include "weft/base/fail.h"

namespace {

using Destructor = void (*)(void*);

/// A thread's variables, the newest first.
struct ThreadVariable {
  Destructor destroy;
  void* object;
  ThreadVariable* older;
};

pthread_key_t variables();

/// A key that is set again gets another round, so this waits until the user's keys are done.
void destroy_all(void* newest) {
  constinit thread_local int rounds = 0;
  if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
    pthread_setspecific(variables(), newest);
    return;
  }
  std::unique_ptr<ThreadVariable> variable(static_cast<ThreadVariable*>(newest));
  for (; variable; variable.reset(variable->older)) variable->destroy(variable->object);
}

/// A key's value is destroyed after the thread's `thread_local`s, and not at all by `exit`.
pthread_key_t variables() {
  static const pthread_key_t kKey = [] {
    pthread_key_t key = 0;
    weft::detail::invariant(pthread_key_create(&key, destroy_all) == 0, "a pthread key is free");
    return key;
  }();
  return kKey;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): --wrap sets the names.

/// Static objects are never destroyed.
extern "C" int __wrap___cxa_atexit(Destructor /*destroy*/, void* /*object*/, void* /*library*/) {
  return 0;
}

extern "C" int __wrap___cxa_thread_atexit(Destructor destroy, void* object, void* /*library*/) {
  auto* older = static_cast<ThreadVariable*>(pthread_getspecific(variables()));
  return pthread_setspecific(variables(), new ThreadVariable{destroy, object, older});
}

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
