// Who sends what to whom: a log of messages, the time that a network would need for it, and a
// picture of it.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "weft/ir/message.h"
#include "weft/ir/shape.h"
#include "weft/library/io/path.h"

namespace weft {

class MessageLog;

namespace detail {

/// `is_staged` tells that `call` only calls one function from `jit`, `pmap` or `shard_map`.
MessageLog record(const std::function<void()>& call, bool is_staged, Location location);

template <class F>
inline constexpr bool kIsStaged = requires(F f) { f.trace_count(); };

}  // namespace detail

/// How ranks are connected. A link carries its full bandwidth in each direction.
class Topology {
 public:
  struct Link {
    /// In seconds, and in bytes per second.
    double latency = 0, bandwidth = 0;
  };

  /// Each pair of ranks has a link. This is the default.
  static Topology fully_connected() { return {}; }
  /// Each rank has a link to the next. A message goes the shorter way round, or else upwards.
  static Topology ring();
  /// A grid of rings, with ranks in row-major order. A message goes along one axis after the other,
  /// from the first.
  static Topology torus(Shape shape, Location location = Location::current());
  /// So many consecutive ranks are a node, in which each pair has a link like `inside`. Each node
  /// has one ordinary link, to a switch that joins them all.
  static Topology nodes(int ranks_per_node, Link inside, Location location = Location::current());

 private:
  friend class MessageLog;
  enum class Kind : std::uint8_t { kFullyConnected, kRing, kTorus, kNodes };

  Kind kind_ = Kind::kFullyConnected;
  Shape shape_;
  int ranks_per_node_ = 1;
  Link inside_;
};

/// What `record_messages` gives. It is immutable and cheap to copy.
class MessageLog {
 public:
  using Message = ir::Message;

  struct Network {
    /// In seconds.
    double latency = 1e-6;
    /// Of one link, in bytes per second.
    double bandwidth = 1e10;
    Topology topology = {};
  };

  /// An empty one.
  MessageLog();

  /// In the order of their rounds.
  const std::vector<Message>& messages() const& { return *messages_; }
  std::vector<Message> messages() const&& { return *messages_; }
  int rounds() const { return messages_->empty() ? 0 : messages_->back().round + 1; }
  /// How many ranks took part, whether or not they sent anything.
  int ranks() const { return ranks_; }
  /// Of all messages together.
  std::int64_t bytes() const;

  /// The seconds that a model of the network needs. Each round waits for the one before it, and
  /// lasts as long as its slowest link: the latency, plus all its bytes over the bandwidth.
  double predict(const Network& network, Location location = Location::current()) const;

  /// Draws ranks against rounds, with an arrow for each message. The file is replaced atomically.
  void save_svg(const io::Path& path, Location location = Location::current()) const;

 private:
  friend MessageLog detail::record(const std::function<void()>&, bool, Location);

  std::shared_ptr<const std::vector<Message>> messages_;
  int ranks_ = 0;
};

/// The totals, and then those of each line that sends. It also lets fmt print a log.
std::string format_as(const MessageLog& log);
std::ostream& operator<<(std::ostream& out, const MessageLog& log);

/// Calls `f`, and gives the messages of each `pmap`, `shard_map` and sharded `jit` that this runs.
template <class F>
MessageLog record_messages(F&& f, Location location = Location::current()) {
  return detail::record([&] { (void)f(); }, detail::kIsStaged<F>, location);
}
template <class F, class X>
MessageLog record_messages(F&& f, X&& x, Location location = Location::current()) {
  return detail::record([&] { (void)f(std::forward<X>(x)); }, detail::kIsStaged<F>, location);
}
template <class F, class X, class Y>
MessageLog record_messages(F&& f, X&& x, Y&& y, Location location = Location::current()) {
  const auto call = [&] { (void)f(std::forward<X>(x), std::forward<Y>(y)); };
  return detail::record(call, detail::kIsStaged<F>, location);
}
template <class F, class... Args>
  requires(sizeof...(Args) > 2)
MessageLog record_messages(F&& f, Args&&... args) {
  return detail::record([&] { (void)f(std::forward<Args>(args)...); }, detail::kIsStaged<F>, {});
}

}  // namespace weft
