// Waiting for something that can only be asked about. Internal.
#pragma once

#include <chrono>
#include <thread>

namespace weft::runtime::cuda {

/// A short wait ends at once, and a long one leaves the core to others.
template <class Condition>
void poll_until(const Condition& holds) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!holds()) {
    if (std::chrono::steady_clock::now() - start < 2ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(50us);
    }
  }
}

}  // namespace weft::runtime::cuda
