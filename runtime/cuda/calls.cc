#include "weft/runtime/cuda/calls.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/cpu/calls.h"
#include "weft/runtime/cpu/collectives.h"
#include "weft/runtime/cuda/matmul.h"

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
  std::vector<Dims> groups;
  if (!call.op.is(ir::kPpermute)) groups = call.op.as<ir::Collective>().groups;
  if (std::ranges::count(needs.partitions, groups) == 0) {
    needs.partitions.push_back(std::move(groups));
  }
  return prepare_collective(call.op, call.operand);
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
