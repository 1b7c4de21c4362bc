#include "tools/gpu_simulator/machine/entry.h"

#include <chrono>
#include <thread>

namespace gpu_simulator {

std::mutex& machine_lock() {
  static std::mutex lock;
  return lock;
}

void let_others_run() {
  machine_lock().unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  machine_lock().lock();
}

std::uintptr_t fresh_handle() {
  static std::uintptr_t last = 0x1000;
  return last += 16;
}

}  // namespace gpu_simulator
