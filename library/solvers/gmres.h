// GMRES: the x with the least residual in the span of r, A r, A A r and so on. Internal.
#pragma once

#include "weft/library/solvers/krylov.h"

namespace weft::detail::solving {

/// `tolerance` bounds the length of the residual, and takes the place of those in `limits`.
Outcome restarted_gmres(const VectorFunction& apply, const Vector& b, const Array& tolerance,
                        const LinearLimits& limits);

}  // namespace weft::detail::solving
