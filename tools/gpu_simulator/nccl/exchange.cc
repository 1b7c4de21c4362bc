// The operations of one group on one stream, as a piece of that stream's work.
#include <algorithm>
#include <chrono>

#include "tools/gpu_simulator/nccl/operation.h"

namespace gpu_simulator::nccl {
namespace {

using Operations = std::vector<std::shared_ptr<Operation>>;

/// When a rank is lost, its peers get this long to abort by themselves, as they should.
constexpr std::chrono::milliseconds kTimeToAbort{5000};

class GroupExchange : public Exchange {
 public:
  explicit GroupExchange(Operations operations) : operations_(std::move(operations)) {}

  bool advance() override {
    for_each_live([](Operation& operation) {
      if (!operation.has_started) operation.start();
    });
    for_each_live([](Operation& operation) { operation.try_to_finish(); });
    for (const auto& operation : operations_) {
      if (!operation->has_finished && operation->communicator->is_closed) operation->abandon();
    }
    return std::ranges::all_of(operations_, &Operation::has_finished);
  }

  State state() const override {
    State state = State::kAwaitsStream;
    for (const auto& [operation, partner] : awaited()) {
      const Communicator& own = *operation->communicator;
      const Communicator* peer = own.local_peer(partner);
      if (peer == nullptr || own.has_lost(partner) || peer->in_progress ||
          !operation->is_matched_by(*peer)) {
        state = State::kAwaitsCall;
      }
    }
    const bool has_failed = std::ranges::any_of(operations_, [](const auto& operation) {
      return !operation->has_finished && operation->communicator->error != ncclSuccess;
    });
    return has_failed ? State::kFailed : state;
  }

  void on_idle(std::chrono::milliseconds idle, bool is_deadlock) override {
    for (const auto& [operation, partner] : awaited()) {
      Communicator& own = *operation->communicator;
      const auto fail = [&](ncclResult_t status, const char* rule, const char* reason) {
        own.fail(operation->signature.name(),
                 {{rule, fmt::format("rank {} waits for rank {}, {}", own.rank(), partner, reason)},
                  status});
      };
      if (is_deadlock) {
        fail(ncclInvalidUsage, "deadlock",
             "whose call is behind work that waits too. The ranks differ in their order");
      } else if (idle > std::min(kTimeToAbort, settings().timeout) && own.has_lost(partner)) {
        fail(ncclRemoteError, "lost-rank", "which has failed, aborted or ended");
      } else if (idle > settings().timeout) {
        fail(ncclSystemError, "hang", "which made no matching call within WEFT_SIM_TIMEOUT_MS");
      }
    }
  }

  bool could_deadlock(Stall stall, int device) const override {
    return std::ranges::any_of(awaited(), [&](const auto& wait) {
      const Communicator& own = *wait.first->communicator;
      const Communicator* peer = own.local_peer(wait.second);
      const bool is_stalled =
          stall == Stall::kAllocating ? own.includes_device(device) : own.context.device == device;
      return is_stalled && peer != nullptr && !wait.first->is_matched_by(*peer);
    });
  }

 private:
  /// Skips what has finished or failed, and makes a refusal the communicator's error.
  template <class Step>
  void for_each_live(Step step) {
    for (const auto& operation : operations_) {
      Communicator& own = *operation->communicator;
      if (operation->has_finished || own.is_closed || own.error != ncclSuccess) continue;
      try {
        step(*operation);
      } catch (const RefusalWith<ncclResult_t>& refusal) {
        own.fail(operation->signature.name(), refusal);
      }
    }
  }

  /// Each operation that is under way, with each rank that it has not heard from.
  std::vector<std::pair<Operation*, int>> awaited() const {
    std::vector<std::pair<Operation*, int>> waits;
    for (const auto& operation : operations_) {
      if (operation->has_finished || operation->communicator->is_closed) continue;
      const std::vector<int> partners = operation->partners();
      for (std::size_t i = 0; i < partners.size(); ++i) {
        if (!operation->has_started || !operation->received[i])
          waits.emplace_back(operation.get(), partners[i]);
      }
    }
    return waits;
  }

  Operations operations_;
};

}  // namespace

void enqueue(Operations operations) {
  while (!operations.empty()) {
    Stream& stream = *operations.front()->stream;
    const auto others = std::ranges::stable_partition(
        operations, [&](const auto& one) { return one->stream == &stream; });
    const Operations together(operations.begin(), others.begin());
    operations.erase(operations.begin(), others.begin());
    stream.enqueue({.name = together.front()->signature.name(),
                    .exchange = std::make_shared<GroupExchange>(together),
                    .connects = std::ranges::any_of(together, &Operation::connects)});
    for (const auto& operation : together)
      operation->communicator->last_work[&stream] = stream.end();
  }
}

}  // namespace gpu_simulator::nccl
