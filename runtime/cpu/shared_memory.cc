#include "weft/runtime/cpu/shared_memory.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "weft/ir/dims.h"
#include "weft/runtime/abi.h"
#include "weft/runtime/cpu/reduce.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

enum class Purpose : std::uint8_t {
  kRelease,
  kAllReduce,
  kReduceScatter,
  kAllGather,
  kAllToAll,
  kPermute
};

/// Participants compare these, so that none reads a buffer of another size than it expects.
std::uint64_t tag_of(Purpose purpose, DType dtype, std::int64_t bytes) {
  return static_cast<std::uint64_t>(bytes) << 8 | static_cast<std::uint64_t>(dtype) << 4 |
         static_cast<std::uint64_t>(purpose);
}

bool fits_in_message(std::int64_t bytes) { return bytes <= Exchange::kMaxMessageBytes; }

struct Addresses {
  const void* source;
  void* target;
};

class alignas(64) SharedMemoryCommunicator final : public Communicator {
 public:
  SharedMemoryCommunicator(Exchange& exchange, int rank)
      : exchange_(exchange), rank_(rank), sources_(exchange.ranks()), targets_(exchange.ranks()) {}

  void all_reduce(const Group& group, Reduction reduction, const Transfer& transfer) override {
    const std::int64_t bytes = transfer.row_bytes();
    with_buffers(Purpose::kAllReduce, group.ranks, transfer, bytes, [&] {
      if (fits_in_message(bytes)) {
        reduce(group, reduction, transfer.dtype, {&targets_[group.position], 1}, 0, bytes);
        return;
      }
      // Each rank reduces one slice and writes it to everyone: a reduce-scatter and an all-gather
      // in one pass. No two slices share a cache line.
      const std::int64_t slice = ir::ceil_div(ir::ceil_div(bytes, group.size()), 64) * 64;
      const std::int64_t begin = std::min(group.position * slice, bytes);
      reduce(group, reduction, transfer.dtype, std::span(targets_).first(group.size()), begin,
             std::min(begin + slice, bytes));
    });
  }

  void reduce_scatter(const Group& group, Reduction reduction, const Transfer& transfer) override {
    const std::int64_t row = transfer.row_bytes();
    with_buffers(Purpose::kReduceScatter, group.ranks, transfer, row * group.size(), [&] {
      for (int i = 0; i < group.size(); ++i) sources_[i] += group.position * row;
      reduce(group, reduction, transfer.dtype, {&targets_[group.position], 1}, 0, row);
    });
  }

  void all_gather(const Group& group, const Transfer& transfer) override {
    const std::int64_t row = transfer.row_bytes();
    with_buffers(Purpose::kAllGather, group.ranks, transfer, row,
                 [&] { collect_rows(group, 0, row); });
  }

  void all_to_all(const Group& group, const Transfer& transfer) override {
    const std::int64_t row = transfer.row_bytes();
    with_buffers(Purpose::kAllToAll, group.ranks, transfer, row * group.size(),
                 [&] { collect_rows(group, group.position * row, row); });
  }

  void permute(int to, int from, const Transfer& transfer) override {
    const std::int64_t bytes = transfer.row_bytes();
    int peers[2] = {};
    std::size_t count = 0;
    if (from != kNobody) peers[count++] = from;
    if (to != kNobody && to != from) peers[count++] = to;
    with_buffers(Purpose::kPermute, {peers, count}, transfer, bytes, [&] {
      if (from != kNobody) {
        weft_copy(transfer.target, sources_[0], bytes);
      } else if (bytes > 0) {
        std::memset(transfer.target, 0, bytes);
      }
    });
  }

  void throw_if_failed() override { exchange_.throw_if_aborted(rank_); }

 private:
  /// Runs `work` while `sources_` holds each peer's `bytes` bytes. Few bytes travel in a message,
  /// which takes one round. More stay where they are, and then `targets_` is filled too and a
  /// second round tells their owner that it may go on.
  template <class Work>
  void with_buffers(Purpose purpose, std::span<const int> peers, const Transfer& transfer,
                    std::int64_t bytes, Work work) {
    const Addresses own{transfer.source, transfer.target};
    const std::uint64_t tag = tag_of(purpose, transfer.dtype, bytes);
    const bool is_small = fits_in_message(bytes);
    if (is_small) {
      exchange_.swap_messages(rank_, peers, tag, transfer.source, bytes);
    } else {
      exchange_.swap_messages(rank_, peers, tag, &own, sizeof own);
    }
    for (std::size_t i = 0; i < peers.size(); ++i) {
      const Addresses found = peers[i] == rank_ ? own : addresses_of(peers[i], is_small);
      sources_[i] = static_cast<const char*>(found.source);
      targets_[i] = static_cast<char*>(found.target);
    }
    work();
    if (!is_small) {
      exchange_.swap_messages(rank_, peers, tag_of(Purpose::kRelease, bool_, 0), nullptr, 0);
    }
  }

  Addresses addresses_of(int peer, bool is_small) const {
    Addresses addresses{exchange_.message_from(rank_, peer), nullptr};
    if (!is_small) std::memcpy(&addresses, exchange_.message_from(rank_, peer), sizeof addresses);
    return addresses;
  }

  void reduce(const Group& group, Reduction reduction, DType dtype, std::span<char* const> targets,
              std::int64_t begin, std::int64_t end) const {
    parallel_for_bytes(end - begin, [&](std::int64_t from, std::int64_t to) {
      reduce_buffers(reduction, dtype, std::span(sources_).first(group.size()), targets,
                     begin + from, begin + to);
    });
  }

  void collect_rows(const Group& group, std::int64_t offset, std::int64_t row) const {
    for (int i = 0; i < group.size(); ++i) {
      weft_copy(targets_[group.position] + i * row, sources_[i] + offset, row);
    }
  }

  Exchange& exchange_;
  int rank_;
  /// By position in the group. Allocated beforehand, so nothing throws while peers are reading.
  std::vector<const char*> sources_;
  std::vector<char*> targets_;
};

}  // namespace

std::unique_ptr<Communicator> connect_through_memory(Exchange& exchange, int rank) {
  return std::make_unique<SharedMemoryCommunicator>(exchange, rank);
}

}  // namespace weft::runtime
