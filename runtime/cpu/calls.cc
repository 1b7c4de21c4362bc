#include "weft/runtime/cpu/calls.h"

#include "weft/base/lists.h"
#include "weft/runtime/cpu/collectives.h"
#include "weft/runtime/cpu/conv.h"
#include "weft/runtime/cpu/matmul.h"

namespace weft::runtime {
namespace {

HostFunction prepare(const Matmul& call) { return prepare_matmul(call); }

HostFunction prepare(const Convolution& call) { return prepare_conv(call.op, call.dtype); }

HostFunction prepare(const Communication& call) { return prepare_collectives(call); }

HostFunction prepare(const RankLookup& call) {
  return [call](Context& context, void* const* buffers) {
    *static_cast<std::int32_t*>(buffers[0]) = call.by_rank[context.rank];
  };
}

HostFunction prepare(const HostOperation& call) {
  return [op = call.op, types = detail::joined(call.operands, call.results),
          operands = call.operands.size()](Context& /*context*/, void* const* buffers) {
    std::vector<ir::View> views;
    views.reserve(types.size());
    for (std::size_t i = 0; i < types.size(); ++i) views.push_back({types[i], buffers[i]});
    run_on_host(op, std::span(views).first(operands), std::span(views).subspan(operands));
  };
}

}  // namespace

HostFunction prepare_for_cpu(const Call& call) {
  return std::visit([](const auto& some) { return prepare(some); }, call);
}

}  // namespace weft::runtime
