// Whether a region is better off unrolled than fused, and how far.
#pragma once

#include <cstdint>
#include <optional>

#include "weft/lowering/unrolled/kernel.h"
#include "weft/lowering/unrolled/regions.h"

namespace weft::lowering::unrolled {

struct Setting {
  const Target& target;
  std::int64_t rows;
  /// Whether the program is the body of a loop, where even a little work is done often.
  bool is_in_loop;
};

/// The numbers of rows to look for regions with, best first. It is a quick look at the shapes.
Dims batches_worth_trying(const ir::Program& program, const Target& target, bool is_in_loop);

std::optional<Kernel> kernel_if_better(const ir::Program& program, const Region& region,
                                       const Setting& setting);

}  // namespace weft::lowering::unrolled
