#include "tools/gpu_simulator/ptx/paths.h"

#include <algorithm>
#include <utility>

#include "tools/gpu_simulator/machine/refusal.h"

namespace gpu_simulator::ptx {
namespace {

void compute(const Op& op, const Warp& warp, Register& result) {
  op.compute(result.data(), warp[op.in[0]].data(), warp[op.in[1]].data(), warp[op.in[2]].data(),
             warp[op.in[3]].data());
}

void check_deadline(WarpRunner::Deadline deadline) {
  if (std::chrono::steady_clock::now() < deadline) return;
  refuse(CUDA_ERROR_LAUNCH_TIMEOUT, "hang",
         "one block has run for longer than WEFT_SIM_TIMEOUT_MS");
}

}  // namespace

void WarpRunner::start() {
  paths_.assign(1, {0, warp.threads});
  executed_ = {};
  for (std::vector<std::byte>& variable : warp.local) std::ranges::fill(variable, std::byte{0});
}

void WarpRunner::add(Path path) {
  if (path.lanes == 0) return;
  const auto same = std::ranges::find(paths_, path.position, &Path::position);
  if (same == paths_.end()) return paths_.push_back(path);
  *same = {path.position, same->lanes | path.lanes};
}

void WarpRunner::compute_some(const Op& op, Mask lanes) {
  Register all;
  compute(op, warp, all);
  Register& result = warp[op.out[0]];
  for (Bits lane = 0; lane < kWarpSize; ++lane) {
    const Bits keep = (Bits{lanes} >> lane & 1) - 1;
    result[lane] = (result[lane] & keep) | (all[lane] & ~keep);
  }
}

void WarpRunner::branch_by_index(const Op& op, Mask lanes) {
  const std::vector<std::uint32_t>& table = warp.block->kernel.branch_tables[op.target];
  for (const int lane : Lanes(lanes)) {
    const auto index = static_cast<std::uint32_t>(warp[op.in[0]][lane]);
    if (index >= table.size()) {
      warp.blamed_lane = lane;
      refuse(CUDA_ERROR_INVALID_PC, "out-of-bounds", "entry {} of a table of {} labels", index,
             table.size());
    }
    add({table[index], Mask{1} << lane});
  }
}

/// The threads that have to be at a barrier or a warp-wide instruction before it can go on.
Mask WarpRunner::lanes_awaited(const Op& op, Mask lanes) {
  if (op.kind == Op::Kind::kBarrier) return warp.threads;
  const Register& masks = warp[op.in[3]];
  if (static_cast<Mask>(masks[0]) == kAllLanes && is_uniform(masks)) return warp.threads;
  Mask awaited = 0;
  for (const int lane : Lanes(lanes)) {
    const auto members = static_cast<Mask>(masks[lane]);
    if (!has_lane(members, lane)) {
      warp.blamed_lane = lane;
      refuse(CUDA_ERROR_ILLEGAL_INSTRUCTION, "missed-shuffle", "its mask {:#x} leaves it out",
             members);
    }
    awaited |= members;
  }
  return awaited & warp.threads;
}

std::uint64_t WarpRunner::follow(Path path, std::uint32_t yield_at, Deadline deadline) {
  const Op* const ops = warp.block->kernel.ops.data();
  std::uint64_t instructions = 0;
  for (const Op* op = ops + path.position;;) {
    const auto here = static_cast<std::uint32_t>(op - ops);
    if (op->rank >= yield_at) {
      add({here, path.lanes});
      return instructions;
    }
    instructions += op->is_counted ? 1 : 0;
    Mask lanes = path.lanes;
    if (op->guard != kNoReg) {
      lanes &= true_lanes(warp[op->guard]) ^ (op->guard_is_negated ? kAllLanes : 0);
      if (lanes == 0) {
        ++op;
        continue;
      }
    }
    if (op->kind == Op::Kind::kCompute) {
      if (lanes == warp.threads) {
        compute(*op, warp, warp[op->out[0]]);
      } else {
        compute_some(*op, lanes);
      }
      ++op;
      continue;
    }

    blamed_op = op;
    if (op->kind == Op::Kind::kWarpSync || op->kind == Op::Kind::kBarrier) {
      if ((lanes_awaited(*op, lanes) & ~lanes) != 0) {
        add({here, path.lanes, true});
        return instructions - (op->is_counted ? 1 : 0);
      }
    }
    switch (op->kind) {
      case Op::Kind::kBranch:
        if (++branches_ == 0) check_deadline(deadline);
        if (lanes == path.lanes) {
          op = ops + op->target;
          continue;
        }
        add({op->target, lanes});
        break;
      case Op::Kind::kIndexedBranch:
        if (++branches_ == 0) check_deadline(deadline);
        branch_by_index(*op, lanes);
        break;
      case Op::Kind::kBarrier:
        barrier_ = here;
        lanes = 0;
        break;
      case Op::Kind::kExit:
        break;
      default:
        op->effect(*op, warp, lanes);
        ++op;
        continue;
    }
    add({here + 1, path.lanes & ~lanes});
    return instructions;
  }
}

void WarpRunner::refuse_waiting() {
  const Path& path = paths_.front();
  blamed_op = &warp.block->kernel.ops[path.position];
  warp.blamed_lane = *Lanes(path.lanes);
  refuse(CUDA_ERROR_LAUNCH_FAILED,
         blamed_op->kind == Op::Kind::kBarrier ? "missed-barrier" : "missed-shuffle",
         "only lanes {:#010x} of the warp come here, and they wait for the others", path.lanes);
}

std::optional<std::uint32_t> WarpRunner::run(WeftSimCost& cost, Deadline deadline) {
  const std::vector<Op>& ops = warp.block->kernel.ops;
  const auto rank = [&](const Path& path) {
    return path.is_waiting ? UINT32_MAX : ops[path.position].rank;
  };
  while (!paths_.empty()) {
    const auto first = std::ranges::min_element(paths_, {}, rank);
    if (first->is_waiting) refuse_waiting();
    const Path path = *first;
    paths_.erase(first);
    const std::uint32_t yield_at =
        paths_.empty() ? UINT32_MAX : rank(std::ranges::min(paths_, {}, rank));
    const std::uint64_t instructions = follow(path, yield_at, deadline);
    cost.warp_instructions += instructions;
    cost.thread_instructions += instructions * std::popcount(path.lanes);
    for (Bits lane = 0; lane < kWarpSize; ++lane)
      executed_[lane] += instructions & -(Bits{path.lanes} >> lane & 1);
    if (barrier_) return std::exchange(barrier_, std::nullopt);
  }
  cost.max_thread_instructions =
      std::max(cost.max_thread_instructions, std::ranges::max(executed_));
  return std::nullopt;
}

}  // namespace gpu_simulator::ptx
