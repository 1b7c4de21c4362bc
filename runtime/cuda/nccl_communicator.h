// Collectives between GPUs. Internal.
#pragma once

#include <span>
#include <vector>

#include "weft/runtime/communicator.h"
#include "weft/runtime/cuda/gpu.h"

namespace weft::runtime::cuda {

/// One rank's side of one launch. Transfers are in the GPU's memory, and calls only queue them.
/// Reductions take the types that NCCL has, and its maximum and minimum drop NaN.
class NcclCommunicator final : public Communicator {
 public:
  /// Connects each of the groups that this rank is in, through the host's communicator in
  /// `context`. All ranks must give theirs in one order. No rank returns before all are ready.
  NcclCommunicator(const Context& context, std::vector<std::vector<int>> groups);

  void all_reduce(const Group& group, Reduction reduction, const Transfer& transfer) override;
  void reduce_scatter(const Group& group, Reduction reduction, const Transfer& transfer) override;
  void all_gather(const Group& group, const Transfer& transfer) override;
  void all_to_all(const Group& group, const Transfer& transfer) override;
  /// Needs the group of all ranks.
  void permute(int to, int from, const Transfer& transfer) override;
  void throw_if_failed() override { host_.throw_if_failed(); }

  /// Waits, on the host alone, until every rank has come here.
  void meet() { holds_in_all({all_ranks_, rank_}, true); }
  /// Ends the queued collectives. The next launch connects anew.
  void abort();

 private:
  bool holds_in_all(const Group& group, bool holds);
  void connect(std::span<const int> ranks, Clique& clique);
  void copy(const Transfer& transfer) const;
  /// Makes the calls on the clique of these ranks, unless a copy or nothing will do.
  void queue(std::span<const int> ranks, const Transfer& transfer,
             const std::function<void(ncclComm_t)>& calls);

  Gpu& gpu_;
  Communicator& host_;
  int rank_;
  std::vector<int> all_ranks_;
  std::vector<std::vector<int>> groups_;
  /// By group.
  std::vector<Clique*> cliques_;
};

}  // namespace weft::runtime::cuda
