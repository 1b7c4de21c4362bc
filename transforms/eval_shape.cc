#include "weft/transforms/eval_shape.h"

#include "weft/base/lists.h"
#include "weft/core/execute/deferred.h"
#include "weft/core/trace/trace.h"

namespace weft::detail {

Arrays result_placeholders(const FlatFunction& f, std::span<const Array> leaves) {
  return each(trace("eval_shape", f, types_of(leaves)).program.output_types(),
              [](const ir::Type& type) { return placeholder(type); });
}

}  // namespace weft::detail
