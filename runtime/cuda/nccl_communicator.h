// Collectives between GPUs. Internal.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "weft/runtime/calls.h"
#include "weft/runtime/communicator.h"
#include "weft/runtime/cuda/gpu.h"

namespace weft::runtime::cuda {

/// One rank's side of one launch. Transfers are in the GPU's memory, and calls only queue them.
/// Reductions take the types that NCCL has, and its maximum and minimum drop NaN.
class NcclCommunicator final : public Communicator {
 public:
  /// `groups` has this rank's group in each partition, which all ranks must give in one order. It
  /// meets the others through the host's communicator in `context`.
  NcclCommunicator(const Context& context, std::vector<std::vector<int>> groups);

  /// Connects the groups that are new, or have failed. All ranks must call it.
  void connect();
  /// Null if the rank is alone in that partition's group, and so only copies.
  Clique* clique(std::size_t partition) const { return cliques_[partition]; }

  /// Gives NCCL all that `collectives` asks for as one group. They must be of this partition.
  void queue_group(std::size_t partition, const std::function<void()>& collectives);

  // These are for `queue_group`.

  void all_reduce(const Group& group, Reduction reduction, const Transfer& transfer) override;
  void reduce_scatter(const Group& group, Reduction reduction, const Transfer& transfer) override;
  void all_gather(const Group& group, const Transfer& transfer) override;
  void all_to_all(const Group& group, const Transfer& transfer) override;
  void permute(int to, int from, const Transfer& transfer) override;
  void throw_if_failed() override { host_.throw_if_failed(); }

  /// Waits, on the host alone, until every rank has come here, and tells whether all said true.
  bool holds_in_all(bool holds) { return holds_in_all({all_ranks_, rank_}, holds); }
  void meet() { holds_in_all(true); }
  /// Ends the queued collectives. The next launch connects anew.
  void abort();

 private:
  using Calls = std::function<void(ncclComm_t, CUstream)>;

  bool holds_in_all(const Group& group, bool holds);
  void connect(std::span<const int> ranks, Clique& clique);
  void copy(const Transfer& transfer) const;
  /// Adds calls to the open group, unless a copy or nothing will do.
  void add(const Transfer& transfer, Calls calls);

  Gpu& gpu_;
  Communicator& host_;
  int rank_;
  std::vector<int> all_ranks_;
  std::vector<std::vector<int>> groups_;
  /// By group.
  std::vector<Clique*> cliques_;
  /// Of the open group.
  Clique* open_clique_ = nullptr;
  std::vector<Calls> open_calls_;
};

/// Queues the call as one group. The context's communicator must be an `NcclCommunicator`.
HostFunction prepare_group(const Communication& call, std::size_t partition);

}  // namespace weft::runtime::cuda
