// The rows of a `vmap` share a device, and send nothing. But a named one is how an algorithm is
// tried on more ranks than there are devices, so `record_messages` takes its rows for ranks, as
// long as no real ones are involved. Internal.
#pragma once

#include <cstdint>
#include <span>

#include "weft/core/bind.h"

namespace weft::detail {

/// Whether that goes for a named `vmap` that is called now on these arrays.
bool should_record_rows(std::span<const Array> leaves);

/// `f(rows)`, inside such a `vmap`. It records what a `pmap` of `f` would send.
Arrays call_with_rows_recorded(const FlatFunction& f, std::span<const Array> rows,
                               std::int64_t ranks);

}  // namespace weft::detail
