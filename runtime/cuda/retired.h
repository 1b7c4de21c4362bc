// Driver objects that no program uses any more. Internal.
//
// Their work may still be queued, and a destructor can neither wait nor report, so they are
// destroyed later.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

namespace weft::runtime::cuda {

class Retired {
 public:
  explicit Retired(int gpu) : gpu_(gpu) {}
  static Retired& on(int gpu);

  /// Makes no call of CUDA. Objects are destroyed in the order in which they were added.
  void add(std::function<void()> destroy);
  /// One wait serves a whole batch. It needs the GPU's context, and `BetweenCollectives`.
  void destroy_if_many();

 private:
  int gpu_;
  std::mutex mutex_;
  std::vector<std::function<void()>> destroyers_;
};

}  // namespace weft::runtime::cuda
