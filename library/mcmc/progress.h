// Telling the user's function how far the chains have got, from inside compiled code. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>

#include "weft/core/array.h"

namespace weft::mcmc {

/// Counts the iterations of one run, which must end before this does.
class Progress {
 public:
  using Listener = std::function<void(std::int64_t done, std::int64_t total)>;

  Progress(Listener listener, std::int64_t total);

  /// Traces an effect that counts so many iterations, unless there is no listener.
  void count(std::int64_t iterations) const;

 private:
  static void report(std::span<const ir::View> operands);

  Listener listener_;
  std::int64_t done_ = 0, total_;
  std::mutex mutex_;
  /// Callbacks compare by identity. So all runs share one, and with it their compiled code, and it
  /// takes this object's address as data.
  Array address_;
};

}  // namespace weft::mcmc
