#include "tools/gpu_simulator/ptx/shared_memory.h"

#include <algorithm>
#include <span>

#include "tools/gpu_simulator/machine/refusal.h"

namespace gpu_simulator::ptx {

std::size_t find_variable(const std::vector<Variable>& variables, Address address,
                          std::uint32_t size) {
  const std::size_t index = address / kVariableSpacing - 1;
  if (index >= variables.size()) {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds", "{:#x} is far from any variable", address);
  }
  const Variable& variable = variables[index];
  if (address < variable.address || address + size > variable.address + variable.size) {
    refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds", "{} bytes at offset {} of {}, which has {}",
           size, static_cast<std::int64_t>(address - variable.address), variable.name,
           variable.size);
  }
  return index;
}

SharedMemory::SharedMemory(const Kernel& kernel, std::uint32_t dynamic_bytes)
    : variables_(kernel.shared), granule_shift_(std::countr_zero(kernel.shared_granule)) {
  std::size_t size = 0;
  for (Variable& variable : variables_) {
    if (variable.is_dynamic) variable.size = dynamic_bytes;
    starts_.push_back(size + variable.address % 16);
    size = (starts_.back() + variable.size + 15) / 16 * 16;
  }
  bytes_.resize(size);
  cells_.resize(size >> granule_shift_);
}

void SharedMemory::begin_block() {
  if (now_ > INT32_MAX) {  // Start again before the count overflows.
    std::ranges::fill(cells_, Cell{});
    warp_barriers_ = {};
    now_ = 0;
  }
  block_start_ = barrier_ = ++now_;
}

inline bool SharedMemory::is_ordered_before(const Visit& visit, unsigned thread) const {
  if (visit.time < barrier_) return true;
  const unsigned warp = thread / kWarpSize;
  if (visit.visitors == Visitors::kSeveralWarps || visit.thread / kWarpSize != warp) return false;
  return visit.time < warp_barriers_[warp] ||
         (visit.thread == thread && visit.visitors == Visitors::kOneThread);
}

inline void SharedMemory::join(Visit& visit, unsigned thread, bool is_atomic) const {
  if (is_ordered_before(visit, thread)) {
    visit.thread = thread;
    visit.visitors = Visitors::kOneThread;
  } else if (visit.thread / kWarpSize != thread / kWarpSize) {
    visit.visitors = Visitors::kSeveralWarps;
  } else {
    visit.visitors = std::max(visit.visitors, Visitors::kOneWarp);
  }
  visit.time = now_;
  visit.is_atomic = is_atomic;
}

inline const SharedMemory::Visit* SharedMemory::visit(Cell& cell, Access access,
                                                      unsigned thread) const {
  if (access != Access::kWrite && cell.write.time < block_start_) return &cell.write;
  const bool is_atomic = access == Access::kAtomic;
  const bool writes_along = (is_atomic && cell.write.is_atomic) || cell.write.time == now_;
  if (!writes_along && !is_ordered_before(cell.write, thread)) return &cell.write;
  if (access != Access::kRead && !is_ordered_before(cell.read, thread)) return &cell.read;
  join(access == Access::kRead ? cell.read : cell.write, thread, is_atomic);
  return nullptr;
}

void SharedMemory::refuse_visit(const Cell& cell, const Visit& earlier, Access access, int thread,
                                Address address) const {
  const Variable& variable = variables_[find_variable(variables_, address, 1)];
  const std::string what =
      fmt::format("it {} offset {} of {}", access == Access::kRead ? "reads" : "writes",
                  address - variable.address, variable.name);
  if (earlier.time < block_start_) {
    refuse(CUDA_ERROR_LAUNCH_FAILED, "uninitialised",
           "{}, where nothing was written. Is a barrier missing?", what);
  }
  refuse(CUDA_ERROR_LAUNCH_FAILED, "missing-barrier", "{}, which {} {} with no barrier in between",
         what,
         earlier.thread == thread ? "another thread" : fmt::format("thread {}", earlier.thread),
         &earlier == &cell.read ? "read" : "wrote");
}

void SharedMemory::resolve(Warp& warp, const Request& request, Places& places) {
  ++now_;
  Mask lanes = request.lanes;
  // If all lanes use one place, as in a broadcast, two of them stand for the rest.
  const bool is_one_place = is_uniform(request.addresses);
  if (is_one_place) {
    const Mask after_first = lanes & (lanes - 1);
    lanes ^= after_first & (after_first - 1);
  }
  Address low = 1, high = 0, to_start = 0;
  for (const int lane : Lanes(lanes)) {
    warp.blamed_lane = lane;
    const Address address = static_cast<std::uint32_t>(request.addresses[lane]);
    if (address < low || address > high) {
      const std::size_t index = find_variable(variables_, address, request.size);
      low = variables_[index].address;
      high = low + variables_[index].size - request.size;
      to_start = starts_[index] - low;
    }
    const std::size_t start = address + to_start;
    places[lane] = &bytes_[start];
    for (Cell& cell :
         std::span(cells_).subspan(start >> granule_shift_, request.size >> granule_shift_)) {
      if (const Visit* earlier = visit(cell, request.access, warp.thread(lane))) {
        refuse_visit(cell, *earlier, request.access, warp.thread(lane), address);
      }
    }
  }
  if (is_one_place)
    places.fill(&bytes_[static_cast<std::uint32_t>(request.addresses[0]) + to_start]);
}

}  // namespace gpu_simulator::ptx
