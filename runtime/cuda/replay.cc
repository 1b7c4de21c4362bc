#include "weft/runtime/cuda/replay.h"

#include <algorithm>
#include <utility>

#include "weft/runtime/cuda/discovery.h"
#include "weft/runtime/cuda/gpu.h"
#include "weft/runtime/cuda/interlock.h"
#include "weft/runtime/cuda/memory.h"
#include "weft/runtime/cuda/retired.h"

namespace weft::runtime::cuda {
namespace {

constexpr std::size_t kMaxSightingsPerGpu = 16;

using Graph = std::shared_ptr<CUgraphExec_st>;

Graph record(Gpu& gpu, const std::function<void()>& queue) {
  // Making a graph takes memory on the GPU.
  const BetweenCollectives interlock;
  Retired& retired = Retired::on(gpu.index());
  retired.destroy_if_many();
  CUgraphExec made = nullptr;
  driver().instantiate_graph(&made, gpu.capture(queue).get(), 0);
  Graph graph(made, [&retired](CUgraphExec unused) {
    retired.add([unused] { driver().destroy_graph(unused); });
  });
  driver().upload_graph(made, gpu.stream());
  return graph;
}

}  // namespace

struct Replay::Sighting {
  struct Key {
    int gpu;
    std::int64_t memory_epoch;
    Precision precision;
    std::vector<void*> addresses;
    friend bool operator==(const Key&, const Key&) = default;
  };

  Key key;
  /// Null until the key comes again.
  Graph graph = {};
};

Replay::Replay() = default;
Replay::~Replay() = default;

void Replay::run(const Context& context, std::vector<void*> addresses,
                 const std::function<void()>& queue) {
  Gpu& gpu = Gpu::of(context);
  Sighting::Key key{gpu.index(), memory_epoch(gpu.index()), context.precision,
                    std::move(addresses)};
  std::unique_lock lock(mutex_);
  const auto known = std::ranges::find(sightings_, key, &Sighting::key);
  if (known == sightings_.end()) {
    sightings_.push_front({std::move(key)});
    if (sightings_.size() > kMaxSightingsPerGpu * gpu_count()) sightings_.pop_back();
    lock.unlock();
    return queue();
  }
  sightings_.splice(sightings_.begin(), sightings_, known);
  if (!known->graph) known->graph = record(gpu, queue);
  const Graph graph = known->graph;
  lock.unlock();
  driver().launch_graph(graph.get(), gpu.stream());
}

}  // namespace weft::runtime::cuda
