// The model behind `MessageLog::predict`. A message loads each link on its way with its bytes, and
// a round lasts until the last link is clear.
#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/library/messages.h"

namespace weft {
namespace {

using detail::fail;
using Link = Topology::Link;
using Round = std::span<const ir::Message>;

void check_link(const Link& link) {
  if (!std::isfinite(link.latency) || link.latency < 0) {
    fail("the latency is {}, but must be a time of 0 seconds or more", link.latency);
  }
  if (!(link.bandwidth > 0)) {
    fail("the bandwidth is {}, but must be more than 0 bytes per second", link.bandwidth);
  }
}

/// The bytes on links of one kind during a round. Each direction of each has a number of its own.
class Loads {
 public:
  explicit Loads(Link link) : link_(link) {}

  void add(std::int64_t number, std::int64_t bytes) {
    greatest_ = std::max(greatest_, bytes_[number] += bytes);
  }

  double seconds() const {
    return greatest_ == 0 ? 0 : link_.latency + static_cast<double>(greatest_) / link_.bandwidth;
  }

 private:
  Link link_;
  std::unordered_map<std::int64_t, std::int64_t> bytes_;
  std::int64_t greatest_ = 0;
};

std::int64_t direct_link(const ir::Message& message) {
  return std::int64_t{message.source} << 32 | message.destination;
}

double fully_connected_seconds(Round round, Link link) {
  Loads loads(link);
  for (const ir::Message& message : round) loads.add(direct_link(message), message.bytes);
  return loads.seconds();
}

double torus_seconds(Round round, Link link, const Shape& shape) {
  const Dims strides = ir::strides_of(shape);
  Loads loads(link);
  for (const ir::Message& message : round) {
    std::int64_t rank = message.source;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t extent = shape[axis], goal = message.destination / strides[axis] % extent;
      std::int64_t index = rank / strides[axis] % extent;
      const bool goes_up = 2 * ((goal - index + extent) % extent) <= extent;
      while (index != goal) {
        loads.add((rank * shape.size() + axis) * 2 + goes_up, message.bytes);
        const std::int64_t next = (index + (goes_up ? 1 : extent - 1)) % extent;
        rank += (next - index) * strides[axis];
        index = next;
      }
    }
  }
  return loads.seconds();
}

double nodes_seconds(Round round, Link between, Link inside, int ranks_per_node) {
  Loads direct(inside), outgoing(between), incoming(between);
  for (const ir::Message& message : round) {
    const int from = message.source / ranks_per_node, to = message.destination / ranks_per_node;
    if (from == to) {
      direct.add(direct_link(message), message.bytes);
    } else {
      outgoing.add(from, message.bytes);
      incoming.add(to, message.bytes);
    }
  }
  return std::max({direct.seconds(), outgoing.seconds(), incoming.seconds()});
}

}  // namespace

Topology Topology::ring() {
  Topology ring;
  ring.kind_ = Kind::kRing;
  return ring;
}

Topology Topology::torus(Shape shape, Location location) {
  const detail::CallSite site("torus", location);
  double ranks = 1;
  for (const std::int64_t extent : shape) ranks *= static_cast<double>(extent);
  if (shape.empty() || std::ranges::min(shape) < 1 || ranks > 1e9) {
    fail("the shape is {}, but needs positive extents, with at most 1e9 ranks in all", shape);
  }
  Topology torus;
  torus.kind_ = Kind::kTorus;
  torus.shape_ = std::move(shape);
  return torus;
}

Topology Topology::nodes(int ranks_per_node, Link inside, Location location) {
  const detail::CallSite site("nodes", location);
  if (ranks_per_node < 1) fail("a node cannot have {} ranks", ranks_per_node);
  check_link(inside);
  Topology nodes;
  nodes.kind_ = Kind::kNodes;
  nodes.ranks_per_node_ = ranks_per_node;
  nodes.inside_ = inside;
  return nodes;
}

double MessageLog::predict(const Network& network, Location location) const {
  const detail::CallSite site("predict", location);
  const Link link{network.latency, network.bandwidth};
  check_link(link);
  using enum Topology::Kind;
  const Topology& topology = network.topology;
  const Shape grid = topology.kind_ == kTorus ? topology.shape_ : Shape{ranks_};
  if (ir::product(grid) < ranks_) {
    fail("a torus of {} has {} ranks, but the log has {}", grid, ir::product(grid), ranks_);
  }
  const auto seconds_of = [&](Round round) {
    if (topology.kind_ == kFullyConnected) return fully_connected_seconds(round, link);
    if (topology.kind_ != kNodes) return torus_seconds(round, link, grid);
    return nodes_seconds(round, link, topology.inside_, topology.ranks_per_node_);
  };

  double seconds = 0;
  for (Round rest = messages(); !rest.empty();) {
    const auto end = std::ranges::upper_bound(rest, rest[0].round, {}, &Message::round);
    seconds += seconds_of({rest.begin(), end});
    rest = {end, rest.end()};
  }
  return seconds;
}

}  // namespace weft
