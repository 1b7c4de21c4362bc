// The C interface that generated code calls. No exception crosses it. Internal.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <span>

#include "weft/ir/error.h"
#include "weft/runtime/device.h"

namespace weft::runtime {

class Communicator;
struct Context;

/// Work that generated code leaves to the runtime, prepared when the program is compiled: a matmul,
/// a collective, a callback. It gets the operands' addresses and then the results'. It may throw,
/// and may run on several threads at once.
using HostFunction = std::function<void(Context& context, void* const* buffers)>;

struct HostCall {
  HostFunction function;
  detail::Site site;
};

/// One run of one compiled program on one device.
struct Context {
  /// The device's position in the launch.
  int rank = 0;
  /// Connects the devices of the launch. Null outside `pmap`.
  Communicator* communicator = nullptr;
  std::span<const HostCall> calls;
  /// What a host call threw.
  std::exception_ptr error;
  /// The devices of the launch, by rank. Outside `pmap` there is one.
  std::span<const Device> devices;
  Precision precision = Precision::kF32;

  Device device() const { return devices[rank]; }
};

/// A kernel that does the units of its work from `begin` up to `end`.
using ParallelKernel = void (*)(void* const* buffers, std::int64_t begin, std::int64_t end);

extern "C" {
/// Runs `context->calls[index]`. Gives 0, or 1 after storing an exception in the context.
std::int32_t weft_host_call(Context* context, std::int64_t index, void* const* buffers) noexcept;
/// Splits `units` over the device's threads.
void weft_parallel_for(ParallelKernel kernel, void* const* buffers, std::int64_t units) noexcept;
/// Copies between buffers that are either disjoint or the same.
void weft_copy(void* target, const void* source, std::int64_t bytes) noexcept;
}

}  // namespace weft::runtime
