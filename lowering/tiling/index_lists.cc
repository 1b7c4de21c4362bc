#include "weft/lowering/tiling/index_lists.h"

#include <optional>
#include <set>
#include <utility>

#include "weft/base/lists.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {
namespace {

/// The greatest start of a window, if all uses of the variable clamp it to that.
std::optional<std::int64_t> common_limit(const ir::Program& program, ir::Var list) {
  std::set<std::int64_t> limits;
  for (const auto& [op, inputs, outputs, location] : program.equations()) {
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i] != list) continue;
      if (op.family() != ir::Family::kIndex) return std::nullopt;
      const auto& [axes, window, clamp] = op.as<ir::Windows>();
      const int nth = i - (static_cast<int>(inputs.size()) - axes.size());
      if (nth < 0 || !clamp) return std::nullopt;
      limits.insert(program.type(inputs[0]).shape[axes[nth]] - window[axes[nth]]);
    }
  }
  const ir::Type& type = program.type(list);
  const bool is_list = type.rank() > 0 && (type.dtype == i32 || type.dtype == i64);
  if (!is_list || limits.size() != 1 || !std::in_range<std::int32_t>(*limits.begin()))
    return std::nullopt;
  return *limits.begin();
}

ir::Program with_input_types(const ir::Program& chain, std::span<const ir::Type> types) {
  return program_of(types, [&](const Symbols& given) {
    ir::Rewriter& rewriter = *given[0].rewriter;
    Symbols names(chain.var_count(), given[0]);
    for (std::size_t i = 0; i < given.size(); ++i) names[chain.inputs()[i]] = given[i];
    for (const auto& [op, inputs, outputs, location] : chain.equations()) {
      rewriter.set_location(location);
      names[outputs[0]].var =
          rewriter.add(op, detail::each(inputs, [&](ir::Var input) { return names[input].var; }));
    }
    return detail::picked(names, chain.outputs());
  });
}

}  // namespace

ir::Program with_clamped_lists(const ir::Program& chain,
                               const std::function<ir::Program(const ir::Program&)>& rewrite) {
  return program_of(chain.input_types(), [&](Symbols leaves) {
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if (const std::optional<std::int64_t> limit = common_limit(chain, chain.inputs()[i])) {
        leaves[i] = leaves[i]
                        .apply(ir::kMax, 0)
                        .apply(ir::kMin, static_cast<double>(*limit))
                        .apply(ir::kConvert({u32}));
      }
    }
    const auto types = detail::each(leaves, [](Symbol leaf) { return leaf.type(); });
    return call(rewrite(with_input_types(chain, types)), leaves);
  });
}

}  // namespace weft::lowering
