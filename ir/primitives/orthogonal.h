// `eigh`, `qr`, `svd` and `eig`. Their results are not unique: any column of an orthogonal factor
// may change its sign. Plain loops would choose otherwise than LAPACK, so LAPACK is the reference
// too. Internal.
#pragma once

#include "weft/ir/primitives/checks.h"

namespace weft::ir {

void evaluate_eigh(const Op& op, Views operands, Views results);
void evaluate_qr(const Op& op, Views operands, Views results);
void evaluate_svd(const Op& op, Views operands, Views results);
void evaluate_eig(const Op& op, Views operands, Views results);

}  // namespace weft::ir
