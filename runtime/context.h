// What the runtime's functions are given while a compiled program runs. Internal.
#pragma once

#include <exception>
#include <functional>
#include <span>

#include "weft/base/error.h"
#include "weft/runtime/device.h"

namespace weft::runtime {

class Communicator;

/// One run of one compiled program on one device.
struct Context {
  /// The device's position in the launch.
  int rank = 0;
  /// Connects the devices of the launch. Null outside `pmap`.
  Communicator* communicator = nullptr;
  /// The devices of the launch, by rank. Outside `pmap` there is one.
  std::span<const Device> devices;
  Precision precision = Precision::kF32;

  Device device() const { return devices[rank]; }
};

/// A call of calls.h that is ready to run: its library is chosen and set up. It gets the operands'
/// addresses and then the results'. It may throw, and may run on several threads at once.
using HostFunction = std::function<void(Context& context, void* const* buffers)>;

struct HostCall {
  HostFunction function;
  /// What its errors begin with.
  detail::Site site;

  void operator()(Context& context, void* const* buffers) const {
    const detail::SiteScope scope(site);
    function(context, buffers);
  }
};

}  // namespace weft::runtime

/// The C++ side of what abi.h leaves opaque.
struct weft_run {  // NOLINT(readability-identifier-naming)
  weft::runtime::Context& context;
  std::span<const weft::runtime::HostCall> calls;
  /// What a call threw.
  std::exception_ptr error = {};
};
