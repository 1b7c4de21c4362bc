#include "tools/gpu_simulator/ptx/shared_memory.h"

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

bool SharedMemory::is_ordered_before(Visit visit, int thread) const {
  if (visit.time < barrier_) return true;
  if (visit.by_several_warps || visit.thread / kWarpSize != thread / kWarpSize) return false;
  return visit.time < warp_barriers_[thread / kWarpSize] ||
         (visit.thread == thread && !visit.by_several_threads);
}

void SharedMemory::join(Visit& visit, int thread) const {
  if (is_ordered_before(visit, thread)) {
    visit = {.thread = static_cast<Time>(thread)};
  } else {
    visit.by_several_threads = 1;
    if (visit.thread / kWarpSize != thread / kWarpSize) visit.by_several_warps = 1;
  }
  visit.time = now_;
}

void SharedMemory::visit(Cell& cell, Access access, int thread, const Variable& variable,
                         Address offset) {
  const auto check_after = [&](Visit earlier, const char* verb) {
    if (is_ordered_before(earlier, thread)) return;
    refuse(CUDA_ERROR_LAUNCH_FAILED, "missing-barrier",
           "it {} offset {} of {}, which {} {} with no barrier in between",
           access == Access::kRead ? "reads" : "writes", offset, variable.name,
           earlier.thread == thread ? "another thread"
                                    : fmt::format("thread {}", Time{earlier.thread}),
           verb);
  };
  if (access != Access::kWrite && cell.write.time < block_start_) {
    refuse(CUDA_ERROR_LAUNCH_FAILED, "uninitialised",
           "it reads offset {} of {}, where nothing was written. Is a barrier missing?", offset,
           variable.name);
  }
  const bool is_atomic = access == Access::kAtomic;
  const bool writes_along = (is_atomic && cell.write.is_atomic) || cell.write.time == now_;
  if (!writes_along) check_after(cell.write, "wrote");
  if (access == Access::kRead) return join(cell.read, thread);
  check_after(cell.read, "read");
  join(cell.write, thread);
  cell.write.is_atomic = is_atomic;
}

void SharedMemory::resolve(Warp& warp, const Request& request, Places& places) {
  ++now_;
  for (const int lane : Lanes(request.lanes)) {
    warp.blamed_lane = lane;
    const Address address = static_cast<std::uint32_t>(request.addresses[lane]);
    const std::size_t index = find_variable(variables_, address, request.size);
    const Address offset = address - variables_[index].address;
    const std::size_t start = starts_[index] + offset;
    places[lane] = &bytes_[start];
    for (std::size_t cell = start >> granule_shift_;
         cell < (start + request.size) >> granule_shift_; ++cell) {
      visit(cells_[cell], request.access, warp.thread(lane), variables_[index], offset);
    }
  }
}

}  // namespace gpu_simulator::ptx
