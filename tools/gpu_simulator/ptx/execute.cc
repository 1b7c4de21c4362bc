#include "tools/gpu_simulator/ptx/execute.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "tools/gpu_simulator/machine/settings.h"
#include "tools/gpu_simulator/ptx/global_memory.h"
#include "tools/gpu_simulator/ptx/paths.h"
#include "tools/gpu_simulator/ptx/shared_memory.h"
#include "tools/gpu_simulator/ptx/syntax.h"

namespace gpu_simulator::ptx {
namespace {

Extent position_in(const Extent& extent, std::uint64_t index) {
  return {static_cast<std::uint32_t>(index % extent[0]),
          static_cast<std::uint32_t>(index / extent[0] % extent[1]),
          static_cast<std::uint32_t>(index / extent[0] / extent[1])};
}

/// Kept from launch to launch, so that a launch touches only the registers that it uses.
Register* register_storage(std::size_t count) {
  static auto& storage = *new std::vector<Register>;
  if (storage.size() < count) storage.resize(count);
  return storage.data();
}

class Grid {
 public:
  Grid(const Module& module, const Kernel& kernel, const Launch& launch)
      : module_(module),
        kernel_(kernel),
        launch_(launch),
        global_(kernel, launch.device),
        shared_(kernel, launch.dynamic_shared_bytes),
        block_{kernel, global_, shared_, static_cast<std::uint32_t>(volume(launch.block))} {
    const int warps = static_cast<int>(block_.threads + kWarpSize - 1) / kWarpSize;
    // With no barrier a warp ends before the next begins, so they can use the same registers.
    const std::size_t files = kernel.has_barrier ? warps : 1;
    Register* const storage = register_storage(files * kernel.registers);
    for (std::size_t file = 0; file < files; ++file)
      set_constants(storage + file * kernel.registers);
    for (int index = 0; index < warps; ++index)
      add_warp(index, storage + index % files * kernel.registers);
    if (settings().reverse_order) std::ranges::reverse(runners_);
  }

  WeftSimCost run() {
    const std::uint64_t blocks = volume(launch_.grid);
    try {
      for (std::uint64_t i = 0; i < blocks; ++i) {
        block_position_ = position_in(launch_.grid, settings().reverse_order ? blocks - 1 - i : i);
        run_block();
      }
    } catch (Refusal& refusal) {
      refusal.message += whereabouts();
      throw;
    }
    global_.note_uses();
    cost_.sectors = global_.sectors();
    return cost_;
  }

 private:
  void set_constants(Register* registers) const {
    for (const auto& [reg, value] : kernel_.literals) registers[reg].fill(value);
    for (const auto& [reg, bytes] : kernel_.parameter_reads) {
      Bits value = 0;
      std::memcpy(&value, &launch_.parameters[bytes.offset], bytes.size);
      registers[reg].fill(value);
    }
  }

  void add_warp(int index, Register* registers) {
    const int threads = std::min<int>(kWarpSize, block_.threads - index * kWarpSize);
    Warp warp{&block_, index, kAllLanes >> (kWarpSize - threads), registers};
    for (const Variable& variable : kernel_.local)
      warp.local.emplace_back(2 * kWarpSize * variable.size);
    auto& positions = thread_positions_.emplace_back();
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const Extent position = position_in(launch_.block, warp.thread(lane));
      for (int axis = 0; axis < 3; ++axis) positions[axis][lane] = position[axis];
    }
    runners_.emplace_back(std::move(warp));
  }

  void start(WarpRunner& runner) {
    const Warp& warp = runner.warp;
    for (const auto& [reg, coordinate, axis] : kernel_.coordinate_reads) {
      if (coordinate == Coordinate::kThread) warp[reg] = thread_positions_[warp.index][axis];
      if (coordinate == Coordinate::kBlockSize) warp[reg].fill(launch_.block[axis]);
      if (coordinate == Coordinate::kBlock) warp[reg].fill(block_position_[axis]);
      if (coordinate == Coordinate::kGridSize) warp[reg].fill(launch_.grid[axis]);
    }
    runner.start();
  }

  void run_block() {
    const auto deadline = std::chrono::steady_clock::now() + settings().timeout;
    shared_.begin_block();
    global_.races.begin_block();
    for (bool is_first_round = true;; is_first_round = false) {
      std::optional<std::uint32_t> barrier;
      for (WarpRunner& runner : runners_) {
        running_ = &runner;
        if (is_first_round) start(runner);
        const std::optional<std::uint32_t> stop = runner.run(cost_, deadline);
        if (&runner == &runners_.front()) barrier = stop;
        if (stop != barrier)
          refuse_missed_barrier(stop ? runner : runners_.front(), stop ? runners_.front() : runner);
      }
      if (!barrier) return;
      shared_.pass_barrier();
      global_.races.pass_barrier();
      block_.last_votes = std::exchange(block_.votes, 0);
    }
  }

  [[noreturn]] void refuse_missed_barrier(WarpRunner& waiting, const WarpRunner& absent) {
    running_ = &waiting;
    waiting.warp.blamed_lane = 0;
    refuse(CUDA_ERROR_LAUNCH_FAILED, "missed-barrier", "warp {} does not come to this barrier",
           absent.warp.index);
  }

  std::string whereabouts() const {
    const Extent thread =
        position_in(launch_.block, running_->warp.thread(running_->warp.blamed_lane));
    const std::uint32_t line = running_->blamed_op->line;
    return fmt::format(" (block {},{},{}, thread {},{},{}, line {}: {})", block_position_[0],
                       block_position_[1], block_position_[2], thread[0], thread[1], thread[2],
                       line, line_of(module_.text, line));
  }

  const Module& module_;
  const Kernel& kernel_;
  const Launch& launch_;
  GlobalMemory global_;
  SharedMemory shared_;
  Block block_;
  std::vector<WarpRunner> runners_;
  /// `%tid` for each warp.
  std::vector<std::array<Register, 3>> thread_positions_;
  Extent block_position_ = {};
  const WarpRunner* running_ = nullptr;
  WeftSimCost cost_ = {1, 0, 0, 0, 0};
};

}  // namespace

WeftSimCost execute(const Module& module, const Kernel& kernel, const Launch& launch) {
  return Grid(module, kernel, launch).run();
}

}  // namespace gpu_simulator::ptx
