// One rank's part in a collective, a send or a receive. When its stream gets to it, it posts its
// input to its partners, and it ends when all of theirs have come.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <nccl.h>

#include "tools/gpu_simulator/machine/memory.h"
#include "tools/gpu_simulator/nccl/communicator.h"

namespace gpu_simulator::nccl {

/// What the ranks of an operation must agree on.
struct Signature {
  enum class Kind : std::uint8_t {
    kAllReduce,
    kReduceScatter,
    kAllGather,
    kBroadcast,
    kSend,
    kRecv
  };

  Kind kind;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  /// Or the peer of a send or receive.
  int root = 0;

  bool is_collective() const { return kind != Kind::kSend && kind != Kind::kRecv; }
  const char* name() const;
  std::string describe() const;
  bool operator==(const Signature&) const = default;
};

struct Operation {
  ~Operation() { retire(); }

  /// Refuses arguments that are wrong whatever the other ranks do.
  void check() const;
  /// NCCL connects and allocates when it first needs a peer or an algorithm, which it picks by the
  /// kind and size of the operation. Refuses that behind an operation that lacks a rank.
  void connect();
  /// Takes its place in the communicator's order.
  void issue();

  std::uint64_t input_size() const;
  std::uint64_t output_size() const;
  /// The ranks whose messages it needs, itself included.
  std::vector<int> partners() const;
  /// Operations are matched in order on each channel. The channels are that of the collectives,
  /// and one for each peer and direction.
  int channel() const;
  int partners_channel() const;
  /// Has that rank, which is in this process, made the matching call?
  bool is_matched_by(const Communicator& partner) const;

  void start();
  /// Returns true once the output is written.
  bool try_to_finish();
  /// Leaves garbage in the output, as an aborted collective does.
  void abandon();
  void retire();

  std::shared_ptr<Communicator> communicator;
  Stream* stream;
  Signature signature;
  Address input, output;

  std::uint64_t sequence = 0, thread = 0;
  /// One for each partner, once it has started.
  std::vector<Message> received = {};
  bool connects = false, has_started = false, has_finished = false;
};

/// Puts the operations of a group on their streams. Those on one stream start together.
void enqueue(std::vector<std::shared_ptr<Operation>> operations);

}  // namespace gpu_simulator::nccl
