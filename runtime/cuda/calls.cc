#include "weft/runtime/cuda/calls.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/runtime/cpu/calls.h"
#include "weft/runtime/cuda/matmul.h"
#include "weft/runtime/cuda/nccl_communicator.h"

namespace weft::runtime::cuda {
namespace {

HostFunction prepare(const Matmul& call, Needs& needs) {
  needs.uses_blas = true;
  return cuda::prepare_matmul(call);
}

HostFunction prepare(const Convolution& /*call*/, Needs& /*needs*/) {
  detail::throw_internal_error("a GPU's convolutions must be products", Location::current());
}

HostFunction prepare(const Communication& call, Needs& needs) {
  const std::vector<Dims> groups = partition_of(call.collectives.front().op);
  const std::size_t partition =
      std::ranges::find(needs.partitions, groups) - needs.partitions.begin();
  if (partition == needs.partitions.size()) needs.partitions.push_back(groups);
  for (Rehearsal& rehearsal : rehearsals_of(call, partition)) {
    if (std::ranges::count(needs.rehearsals, rehearsal.key, &Rehearsal::key) > 0) continue;
    needs.rehearsals.push_back(std::move(rehearsal));
  }
  return prepare_group(call, partition);
}

HostFunction prepare(const RankLookup& call, Needs& /*needs*/) {
  return [call](Context& context, void* const* buffers) {
    queue_store(context, buffers[0], call.by_rank[context.rank]);
  };
}

HostFunction prepare(const HostOperation& call, Needs& /*needs*/) {
  const auto bytes = [](const ir::Type& type) { return type.bytes(); };
  return through_host(prepare_for_cpu(call), detail::each(call.operands, bytes),
                      detail::each(call.results, bytes));
}

}  // namespace

HostFunction prepare_for_gpu(const Call& call, Needs& needs) {
  return std::visit([&](const auto& some) { return prepare(some, needs); }, call);
}

}  // namespace weft::runtime::cuda
