// The parts of reverse mode through `scan` that serve for `while` too. Internal.
#pragma once

#include <functional>
#include <span>

#include "weft/transforms/rules/nested.h"

namespace weft::detail {

/// Runs the steps of a scan, or some of them. Absent operands do not count.
using ScanRunner =
    std::function<Arrays(const ir::Scan&, const Traced& body, const Arrays& operands)>;

/// A scan whose known part has run.
struct SplitScan {
  /// The known results.
  Arrays known;
  /// The scan that is left. It takes `invariants`, the unknown operands and `stacked`.
  ir::Scan params;
  ir::Program body;
  Arrays invariants, stacked;
};
/// Runs the known part of a scan's body on the operands that are not `unknown`, which are `values`.
SplitScan split_scan(const ir::Scan& params, const Split& body, const Mask& unknown,
                     const Arrays& values, const ScanRunner& run);

/// The cotangents of a linear scan's operands.
Arrays transpose_steps(const ir::Scan& forward, const ir::Program& linear,
                       std::span<const Array> cotangents, std::span<const LinearOperand> operands,
                       const ScanRunner& run);

}  // namespace weft::detail
