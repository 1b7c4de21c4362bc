// The driver's entry points for allocating, copying and filling memory. A call checks its
// arguments, and its work checks them again, because memory may have been freed by then.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <list>
#include <string_view>

#include <sys/mman.h>
#include <unistd.h>

#include "tools/gpu_simulator/cuda/driver.h"
#include "tools/gpu_simulator/machine/tally.h"

namespace gpu_simulator {
namespace {

/// Host memory that a queued copy uses, and that must stay as it is until the copy has run.
class HostBuffer {
 public:
  HostBuffer(const void* bytes, std::size_t size, bool is_target)
      : bytes_(static_cast<const char*>(bytes), size), is_target_(is_target) {
    if (is_device_address(address_of(bytes)) || !is_mapped(bytes, size)) {
      refuse(CUDA_ERROR_INVALID_VALUE, "bad-host-buffer",
             "{} bytes at {} are not all in host memory", size, bytes);
    }
    const bool awaits_copy = std::ranges::any_of(queued(), [&](const HostBuffer* other) {
      return other->is_target_ && overlap(address_of(bytes), size, address_of(other->bytes_.data()),
                                          other->bytes_.size());
    });
    if (!awaits_copy) hash_ = hash();
    position_ = queued().insert(queued().end(), this);
  }
  HostBuffer(const HostBuffer&) = delete;
  ~HostBuffer() { queued().erase(position_); }

  void check_unchanged() const {
    if (is_mapped(bytes_.data(), bytes_.size()) && (!hash_ || *hash_ == hash())) return;
    refuse(CUDA_ERROR_LAUNCH_FAILED, "host-buffer-changed",
           "the host changed or freed its {} bytes before it had waited for the copy",
           bytes_.size());
  }

 private:
  static std::list<const HostBuffer*>& queued() {
    static auto& buffers = *new std::list<const HostBuffer*>;
    return buffers;
  }
  std::size_t hash() const { return std::hash<std::string_view>{}(bytes_); }

  std::string_view bytes_;
  bool is_target_;
  /// Absent if an earlier copy is going to change the bytes.
  std::optional<std::size_t> hash_;
  std::list<const HostBuffer*>::iterator position_;
};

bool is_pinned(const void* bytes, std::size_t size) {
  auto block = objects().pinned.upper_bound(static_cast<const char*>(bytes));
  if (block == objects().pinned.begin()) return false;
  --block;
  return address_of(bytes) + size <= address_of(block->first) + block->second;
}

std::shared_ptr<HostBuffer> use_host_buffer(Stream& stream, const void* bytes, std::size_t size,
                                            bool is_target) {
  stream.check_not_capturing("a copy of host memory");
  auto buffer = std::make_shared<HostBuffer>(bytes, size, is_target);
  if (!is_pinned(bytes, size)) note_pageable_copy(stream);
  return buffer;
}

void check_allocation(const Context& context, std::size_t size) {
  if (size == 0)
    refuse(CUDA_ERROR_INVALID_VALUE, "empty-allocation", "0 bytes cannot be allocated");
  check_may_stall(Exchange::Stall::kAllocating, context.device);
}

void check_argument(int device, Address address, std::size_t size) {
  locate(device, address, size, CUDA_ERROR_INVALID_VALUE);
}

void enqueue_copy(Stream& stream, const char* name, std::function<void()> copy) {
  stream.enqueue({.name = name, .run = std::move(copy), .counter = &tally().totals.copies});
}

void copy_to_device(Stream& stream, Address target, const void* source, std::size_t size) {
  if (size == 0) return;
  const int device = stream.context.device;
  check_argument(device, target, size);
  const auto buffer = use_host_buffer(stream, source, size, false);
  enqueue_copy(stream, "a copy from the host", [=] {
    buffer->check_unchanged();
    std::memcpy(write_memory(device, target, size), source, size);
  });
}

void copy_to_host(Stream& stream, void* target, Address source, std::size_t size) {
  if (size == 0) return;
  const int device = stream.context.device;
  check_argument(device, source, size);
  const auto buffer = use_host_buffer(stream, target, size, true);
  enqueue_copy(stream, "a copy to the host", [=] {
    buffer->check_unchanged();
    std::memcpy(target, read_memory(device, source, size), size);
  });
}

/// Bytes that were never written may be copied, and stay so.
void copy_between(Stream& stream, int to_device, Address target, int from_device, Address source,
                  std::size_t size) {
  if (size == 0) return;
  check_argument(to_device, target, size);
  check_argument(from_device, source, size);
  if (overlap(target, size, source, size)) {
    refuse(CUDA_ERROR_INVALID_VALUE, "overlap", "the source and the target of the copy overlap");
  }
  enqueue_copy(stream, "a copy in device memory", [=] {
    Allocation &from = locate(from_device, source, size), &to = locate(to_device, target, size);
    from.note_use(source, source + size, false);
    to.note_use(target, target + size, true);
    std::memcpy(to.data(target), from.data(source), size);
    std::memcpy(to.shadow(target), from.shadow(source), size);
  });
}

template <class T>
CUresult fill(const char* function, Address target, T value, std::size_t count, CUstream handle) {
  return context_call(function, [&](Context& context) {
    Stream& stream = own_stream(handle, context);
    if (count == 0) return;
    if (target % sizeof(T) != 0)
      refuse(CUDA_ERROR_INVALID_VALUE, "misaligned", "{} bytes at {:#x}", sizeof(T), target);
    const std::size_t size = std::min(count, SIZE_MAX / sizeof(T)) * sizeof(T);
    check_argument(context.device, target, size);
    enqueue_copy(stream, "a memset", [=, device = context.device] {
      std::fill_n(reinterpret_cast<T*>(write_memory(device, target, size)), count, value);
    });
  });
}

}  // namespace

bool is_mapped(const void* bytes, std::size_t size) {
  const Address offset = address_of(bytes) % getpagesize();
  return msync(reinterpret_cast<void*>(address_of(bytes) - offset), offset + size, MS_ASYNC) == 0;
}

}  // namespace gpu_simulator

using namespace gpu_simulator;

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return context_call(__func__, [&](Context& context) {
    check_allocation(context, size);
    auto allocation = std::make_unique<Allocation>(context.device, size);
    out(address) = allocation->address;
    objects().allocations.emplace(*address, std::move(allocation));
    ++tally().totals.allocations;
  });
}

// The real one may wait for queued work. This one never does, so work that needs the memory faults.
CUresult cuMemFree(CUdeviceptr address) {
  return context_call(__func__, [&](Context& context) {
    check_argument(context.device, address, 1);
    check_may_stall(Exchange::Stall::kAllocating, context.device);
    if (objects().allocations.erase(address) == 0) {
      refuse(CUDA_ERROR_INVALID_VALUE, "bad-free", "cuMemAlloc did not return {:#x}", address);
    }
  });
}

CUresult cuMemAllocHost(void** address, size_t size) {
  return context_call(__func__, [&](Context& context) {
    check_allocation(context, size);
    void*& block = out(address);
    block = std::calloc(size, 1);
    if (block == nullptr) answer(CUDA_ERROR_OUT_OF_MEMORY);
    objects().pinned.emplace(static_cast<const char*>(block), size);
  });
}

CUresult cuMemFreeHost(void* address) {
  return context_call(__func__, [&](Context& context) {
    check_may_stall(Exchange::Stall::kAllocating, context.device);
    if (objects().pinned.erase(static_cast<const char*>(address)) == 0) {
      refuse(CUDA_ERROR_INVALID_VALUE, "bad-free", "cuMemAllocHost did not return {}", address);
    }
    std::free(address);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return context_call(__func__, [&](Context& context) {
    out(free) = settings().capacity - memory_in_use(context.device).bytes;
    out(total) = settings().capacity;
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t size, CUstream stream) {
  return context_call(__func__, [&](Context& context) {
    copy_to_device(own_stream(stream, context), target, source, size);
  });
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t size, CUstream stream) {
  return context_call(__func__, [&](Context& context) {
    copy_to_host(own_stream(stream, context), target, source, size);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  return context_call(__func__, [&](Context& context) {
    copy_between(own_stream(stream, context), context.device, target, context.device, source, size);
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext target_context, CUdeviceptr source,
                           CUcontext source_context, size_t size, CUstream stream) {
  return context_call(__func__, [&](Context& context) {
    copy_between(own_stream(stream, context), context_of(target_context).device, target,
                 context_of(source_context).device, source, size);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream) {
  return fill(__func__, target, value, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr target, unsigned short value, size_t count, CUstream stream) {
  return fill(__func__, target, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream) {
  return fill(__func__, target, value, count, stream);
}
