// Repeats a fixed series of launches as one CUDA graph. Internal.
//
// A launch costs the host a few microseconds, which is more than a small kernel takes. A graph
// fixes its addresses, but the allocator hands out the same blocks again, so a step that is called
// in a loop soon cycles through a few sets of them.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "weft/runtime/context.h"

namespace weft::runtime::cuda {

class Replay {
 public:
  Replay();
  ~Replay();

  /// Does what `queue` does, which must depend on nothing but `addresses` and the context's
  /// precision, and must not wait, allocate or communicate. The second call with the same addresses
  /// records a graph, and later ones launch that.
  void run(const Context& context, std::vector<void*> addresses,
           const std::function<void()>& queue);

 private:
  struct Sighting;

  std::mutex mutex_;
  /// The most recent first.
  std::list<Sighting> sightings_;
};

}  // namespace weft::runtime::cuda
