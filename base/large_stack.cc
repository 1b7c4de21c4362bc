#include "weft/base/large_stack.h"

#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "weft/base/error.h"

namespace weft::detail {
namespace {

constexpr std::size_t kStackBytes = 8 << 20, kGuardBytes = 1 << 20;

struct Span {
  std::uintptr_t low = 0, high = 0;
};

/// The stack that this thread is known to be on. A user's fibre lies outside it.
constinit thread_local Span known_stack;

Span stack_of_thread() {
  // The empty span stands for "asked, and not known".
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {1, 1};
  void* low = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &low, &bytes);
  pthread_attr_destroy(&attributes);
  return {reinterpret_cast<std::uintptr_t>(low), reinterpret_cast<std::uintptr_t>(low) + bytes};
}

struct Unmap {
  void operator()(char* memory) const { munmap(memory, kGuardBytes + kStackBytes); }
};
using Stack = std::unique_ptr<char, Unmap>;

Stack new_stack() {
  void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) throw_out_of_memory();
  mprotect(memory, kGuardBytes, PROT_NONE);
  return Stack(static_cast<char*>(memory));
}

struct Errand {
  const std::function<void()>& work;
  std::exception_ptr failure = {};
};

/// `makecontext` can pass only ints.
constinit thread_local Errand* starting_errand = nullptr;

void run_errand() {
  Errand& errand = *starting_errand;
  try {
    errand.work();
  } catch (...) {
    errand.failure = std::current_exception();
  }
}

}  // namespace

bool has_large_stack(std::size_t bytes) {
  if (known_stack.high == 0) known_stack = stack_of_thread();
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  return here >= known_stack.low + bytes && here < known_stack.high;
}

void switch_to_large_stack(const std::function<void()>& work) {
  thread_local Stack spare;
  Stack stack = spare ? std::move(spare) : new_stack();
  char* const low = stack.get() + kGuardBytes;
  ucontext_t caller, callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = low, .ss_flags = 0, .ss_size = kStackBytes};
  callee.uc_link = &caller;
  makecontext(&callee, run_errand, 0);

  Errand errand{work};
  starting_errand = &errand;
  const auto address = reinterpret_cast<std::uintptr_t>(low);
  const Span outer = std::exchange(known_stack, {address, address + kStackBytes});
  swapcontext(&caller, &callee);
  known_stack = outer;
  starting_errand = nullptr;
  spare = std::move(stack);
  if (errand.failure) std::rethrow_exception(errand.failure);
}

}  // namespace weft::detail
