// Adds the cotangents of many small reads of an array with few scatters. Internal.
#pragma once

#include <span>

#include "weft/core/bind.h"

namespace weft::detail {

/// A slice or a gather of an array of type `whole`, and the cotangent of its result.
struct SmallRead {
  ir::Op op;
  ir::Type whole;
  Arrays indices;
  Array cotangent;
};

/// `sum`, in any shape, with each cotangent added where it was read.
Array scatter_reads(Array sum, std::span<const SmallRead> reads);

}  // namespace weft::detail
