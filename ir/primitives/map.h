// Applies a function of wide scalars to whole arrays, with broadcasting. Internal.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives/checks.h"

namespace weft::ir {

/// Computes `count` results from the first `count` elements of one block for each operand.
using BlockKernel = void (*)(const Op& op, const WideBlock* operands, std::int64_t count,
                             void* results);

/// Runs a kernel whose results have the dtype `wide`. The result may be an operand's own memory.
void map_blocks(BlockKernel kernel, DType wide, const Op& op, Views operands, const View& result);

/// The kernel for a function object `F`. One that takes the op first can read its parameters.
template <class F, class Wide, int... kOperand>
void apply_to_block(const Op& op, const WideBlock* operands, std::int64_t count, void* results) {
  const auto apply = [&op](auto... x) {
    if constexpr (std::is_invocable_v<F, decltype(x)...>) {
      static_cast<void>(op);
      return static_cast<Wide>(F{}(x...));
    } else {
      return static_cast<Wide>(F{}(op, x...));
    }
  };
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<Wide*>(results)[i] =
        apply(reinterpret_cast<const Wide*>(&operands[kOperand])[i]...);
  }
}

/// The evaluation rule for `F`, which is compiled only for the wide types that the domain needs.
template <class F, const Domain& kDomain, int kArity>
void evaluate_map(const Op& op, Views operands, Views results) {
  with_wide_type(operands[0].type.dtype, [&]<class Wide>(Wide) {
    if constexpr (kDomain.has(dtype_of<Wide>())) {
      constexpr BlockKernel kKernel = []<int... I>(std::integer_sequence<int, I...>) {
        return apply_to_block<F, Wide, I...>;
      }(std::make_integer_sequence<int, kArity>());
      map_blocks(kKernel, dtype_of<Wide>(), op, operands, results[0]);
    }
  });
}

}  // namespace weft::ir
