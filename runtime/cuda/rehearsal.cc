#include "weft/runtime/cuda/rehearsal.h"

#include <algorithm>
#include <string>

#include "weft/ir/analysis/kinds.h"
#include "weft/ir/dims.h"

namespace weft::runtime::cuda {
namespace {

constexpr std::int64_t kMaxScratchBytes = 256 << 20, kAlignment = 256;

/// How many times the operand's bytes are enough for the result, unless that is written in place.
std::int64_t room_for_result(const ir::Op& op) {
  if (ir::is_all_reduce(op)) return 0;
  return op.is(ir::kAllGather) ? op.as<ir::Collective>().size : 1;
}

}  // namespace

std::vector<Rehearsal> rehearsals_of(const Communication& call, std::size_t partition) {
  std::vector<Rehearsal> parts;
  for (const auto& [op, operand] : call.collectives) {
    const std::int64_t copies = 1 + room_for_result(op);
    const std::int64_t most = kMaxScratchBytes / copies / itemsize(operand.dtype);
    const ir::Type flat{operand.dtype, {std::min(operand.size(), most)}};
    const std::int64_t bytes = ir::ceil_div(flat.bytes(), kAlignment) * kAlignment;
    if (parts.empty() || parts.back().bytes + copies * bytes > kMaxScratchBytes) {
      parts.push_back({.call = {}, .partition = partition});
    }
    Rehearsal& part = parts.back();
    part.call.collectives.push_back({op, flat});
    part.operands.push_back(part.bytes);
    part.results.push_back(part.bytes + (copies > 1 ? bytes : 0));
    part.bytes += copies * bytes;
  }
  for (Rehearsal& part : parts) part.key = std::hash<std::string>()(describe(part.call));
  return parts;
}

}  // namespace weft::runtime::cuda
