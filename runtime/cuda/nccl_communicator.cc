#include "weft/runtime/cuda/nccl_communicator.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/switch.h"
#include "weft/runtime/cpu/collectives.h"
#include "weft/runtime/cuda/interlock.h"

namespace weft::runtime::cuda {
namespace {

ncclDataType_t type_of(DType dtype) {
  static constexpr std::pair<DType, ncclDataType_t> kTypes[] = {
      {bool_, ncclUint8}, {i8, ncclInt8},     {u8, ncclUint8},
      {i32, ncclInt32},   {u32, ncclUint32},  {i64, ncclInt64},
      {u64, ncclUint64},  {f32, ncclFloat32}, {f64, ncclFloat64}};
  const auto* found = std::ranges::find(kTypes, dtype, &std::pair<DType, ncclDataType_t>::first);
  detail::invariant(found != std::end(kTypes), "16-bit numbers are widened before a reduction");
  return found->second;
}

ncclRedOp_t operation_of(Reduction reduction) {
  return reduction == Reduction::kSum ? ncclSum : reduction == Reduction::kMax ? ncclMax : ncclMin;
}

/// A rank that is alone in its group only copies, so one GPU needs no NCCL. The switch is for
/// checking NCCL on such a machine.
bool skips_nccl(std::span<const int> ranks) {
  static const bool always_uses_nccl = detail::read_switch("WEFT_ALWAYS_NCCL", false);
  return ranks.size() == 1 && !always_uses_nccl;
}

template <class Calls>
void as_one_group(const Calls& calls) {
  nccl().start_group();
  try {
    calls();
  } catch (const Error&) {
    std::ignore = nccl().end_group.unchecked();
    throw;
  }
  nccl().end_group();
}

}  // namespace

NcclCommunicator::NcclCommunicator(const Context& context, std::vector<std::vector<int>> groups)
    : gpu_(Gpu::of(context)),
      host_(*context.communicator),
      rank_(context.rank),
      all_ranks_(context.devices.size()),
      groups_(std::move(groups)) {
  std::iota(all_ranks_.begin(), all_ranks_.end(), 0);
  for (const std::vector<int>& ranks : groups_) {
    std::vector<detail::DeviceAddress> members;
    members.reserve(ranks.size());
    for (const int rank : ranks) members.push_back(address_of(context.devices[rank]));
    cliques_.push_back(skips_nccl(ranks) ? nullptr : &gpu_.cliques().of(members));
  }
}

void NcclCommunicator::connect() {
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    if (cliques_[i] != nullptr) connect(groups_[i], *cliques_[i]);
  }
}

bool NcclCommunicator::holds_in_all(const Group& group, bool holds) {
  std::uint8_t vote = holds ? 1 : 0;
  host_.all_reduce(group, Reduction::kMin, {u8, 1, &vote, &vote});
  return vote != 0;
}

// After a failure, some members may still have the clique that others have aborted.
void NcclCommunicator::connect(std::span<const int> ranks, Clique& clique) {
  const Group group{ranks, static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin())};
  if (holds_in_all(group, clique.is_connected())) return;

  ncclUniqueId own = {};
  if (group.position == 0) nccl().unique_id(&own);
  std::vector<ncclUniqueId> ids(group.size());
  host_.all_gather(group, {u8, sizeof own, &own, ids.data()});
  gpu_.wait(&host_);
  const BetweenCollectives interlock;
  clique.connect(ids[0], group.size(), group.position, host_);
}

void NcclCommunicator::abort() {
  for (Clique* clique : cliques_) {
    if (clique != nullptr) clique->abort();
  }
}

void NcclCommunicator::copy(const Transfer& transfer) const {
  if (transfer.target == transfer.source) return;
  driver().copy(on_device(transfer.target), on_device(transfer.source), transfer.row_bytes(),
                gpu_.stream());
}

void NcclCommunicator::queue_group(std::size_t partition,
                                   const std::function<void()>& collectives) {
  open_clique_ = cliques_[partition];
  open_calls_.clear();
  collectives();
  if (open_calls_.empty()) return;
  // Asking for the stream may wait, which NCCL forbids inside a group.
  const CUstream stream = gpu_.stream();
  open_clique_->queue(host_, [&](ncclComm_t clique) {
    as_one_group([&] {
      for (const Calls& calls : open_calls_) calls(clique, stream);
    });
  });
}

void NcclCommunicator::add(const Transfer& transfer, Calls calls) {
  if (transfer.count == 0) return;
  if (open_clique_ == nullptr) return copy(transfer);
  open_calls_.push_back(std::move(calls));
}

void NcclCommunicator::all_reduce(const Group& /*group*/, Reduction reduction,
                                  const Transfer& transfer) {
  add(transfer, [=](ncclComm_t clique, CUstream stream) {
    nccl().all_reduce(transfer.source, transfer.target, transfer.count, type_of(transfer.dtype),
                      operation_of(reduction), clique, stream);
  });
}

void NcclCommunicator::reduce_scatter(const Group& /*group*/, Reduction reduction,
                                      const Transfer& transfer) {
  add(transfer, [=](ncclComm_t clique, CUstream stream) {
    nccl().reduce_scatter(transfer.source, transfer.target, transfer.count, type_of(transfer.dtype),
                          operation_of(reduction), clique, stream);
  });
}

// What is only moved travels as bytes, since NCCL has no bools and no 16-bit integers.

void NcclCommunicator::all_gather(const Group& /*group*/, const Transfer& transfer) {
  add(transfer, [=](ncclComm_t clique, CUstream stream) {
    nccl().all_gather(transfer.source, transfer.target, transfer.row_bytes(), ncclUint8, clique,
                      stream);
  });
}

void NcclCommunicator::all_to_all(const Group& group, const Transfer& transfer) {
  add(transfer, [=, peers = group.size()](ncclComm_t clique, CUstream stream) {
    const std::int64_t row = transfer.row_bytes();
    for (int peer = 0; peer < peers; ++peer) {
      nccl().send(static_cast<const char*>(transfer.source) + peer * row, row, ncclUint8, peer,
                  clique, stream);
      nccl().receive(static_cast<char*>(transfer.target) + peer * row, row, ncclUint8, peer, clique,
                     stream);
    }
  });
}

void NcclCommunicator::permute(int to, int from, const Transfer& transfer) {
  const std::int64_t bytes = transfer.row_bytes();
  if (bytes == 0) return;
  if (to == rank_ && all_ranks_.size() > 1) return copy(transfer);
  if (from == kNobody) driver().fill_bytes(on_device(transfer.target), 0, bytes, gpu_.stream());
  if (from == kNobody && to == kNobody) return;
  add(transfer, [=](ncclComm_t clique, CUstream stream) {
    if (to != kNobody) nccl().send(transfer.source, bytes, ncclUint8, to, clique, stream);
    if (from != kNobody) nccl().receive(transfer.target, bytes, ncclUint8, from, clique, stream);
  });
}

HostFunction prepare_group(const Communication& call, std::size_t partition) {
  return
      [partition, collectives = prepare_collectives(call)](Context& context, void* const* buffers) {
        static_cast<NcclCommunicator&>(*context.communicator).queue_group(partition, [&] {
          collectives(context, buffers);
        });
      };
}

}  // namespace weft::runtime::cuda
