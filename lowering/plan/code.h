// A plan that a target has made ready to run.
#pragma once

#include <span>

#include "weft/runtime/context.h"

namespace weft::lowering {

class Code {
 public:
  virtual ~Code() = default;

  /// `buffers` has the inputs and then the outputs, in the memory of the context's device, except
  /// that the scalar inputs at the positions `on_host` lie in the host's. Throws what a call
  /// throws. Threads may share the code.
  virtual void run(runtime::Context& context, void* const* buffers,
                   std::span<const int> on_host) const = 0;
};

}  // namespace weft::lowering
