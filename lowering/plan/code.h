// A plan that a target has made ready to run.
#pragma once

#include "weft/runtime/context.h"

namespace weft::lowering {

class Code {
 public:
  virtual ~Code() = default;

  /// `buffers` has the inputs and then the outputs, in the memory of the context's device. Throws
  /// what a call throws. Threads may share the code.
  virtual void run(runtime::Context& context, void* const* buffers) const = 0;
};

}  // namespace weft::lowering
