#include "weft/lowering/tiling/tile_loop.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/lowering/passes/wide_products.h"

namespace weft::lowering {

TileLoop::TileLoop(const LabelledProgram& chain, std::int64_t label)
    : chain_(&chain), label_(label), producers_(ir::Links(chain.program).producer) {}

std::vector<TileLoop> TileLoop::all_of(const LabelledProgram& chain) {
  const auto size_of = [&](ir::Var var) { return chain.program.type(var).size(); };
  const ir::Var largest =
      std::ranges::max(std::views::iota(0, chain.program.var_count()), {}, size_of);
  Dims labels = chain.labels.vars[largest];
  for (const ir::Var input : chain.program.inputs())
    labels = ir::join(labels, chain.labels.vars[input]);
  std::vector<TileLoop> loops;
  for (int i = 0; i < labels.size(); ++i) {
    if (labels[i] == ir::kNoLabel || ir::position(labels, labels[i]) < i) continue;
    const ir::Label& label = chain.labels.labels[labels[i]];
    if (label.role <= ir::Role::kFolded && label.units > 1) loops.push_back({chain, labels[i]});
  }
  return loops;
}

int TileLoop::axis_of_result(std::size_t result) const {
  return chain_->axis_in(chain_->program.outputs()[result], label_);
}

const ir::Op* TileLoop::fold_of(std::size_t result) const {
  const ir::Equation* producer = producers_[chain_->program.outputs()[result]];
  return producer && chain_->folds(*producer, label_) ? &producer->op : nullptr;
}

ir::Program TileLoop::tile(std::int64_t count) const {
  ir::Cut cut{detail::Mask(chain_->labels.labels.size()), count, units()};
  cut.labels[label_] = true;
  const ir::Program part = ir::cut_program(chain_->program, chain_->labels, cut);
  detail::Mask is_partial(part.var_count());
  for (std::size_t i = 0; i < part.outputs().size(); ++i)
    is_partial[part.outputs()[i]] = fold_of(i) != nullptr;
  // Partial sums must not be rounded to halves.
  return ir::replace_own_equations(part,
                                   [&](ir::Rewriter& rewriter, const ir::Op& op,
                                       const ir::Vars& inputs) -> std::optional<ir::Vars> {
                                     if (!is_partial[rewriter.old_equation().outputs[0]])
                                       return std::nullopt;
                                     return ir::Vars{add_widened(rewriter, op, inputs)};
                                   });
}

/// Gives the results so far, with the tile of `count` units from `first` on.
Symbols TileLoop::add_tile(const ir::Program& tile, std::int64_t count, Symbol first,
                           const Symbols& inputs, Symbols results) const {
  const auto unit_of = [&](Symbol array, int axis) { return array.type().shape[axis] / units(); };
  const auto start_in = [&](Symbol array, int axis) {
    return first * static_cast<double>(unit_of(array, axis));
  };
  Symbols operands{first};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Symbol whole = inputs[i];
    const int axis = chain_->axis_in(chain_->program.inputs()[i], label_);
    operands.push_back(
        axis < 0 ? whole
                 : read_part(whole, axis, start_in(whole, axis), count * unit_of(whole, axis)));
  }
  const Symbols parts = call(tile, operands);
  for (std::size_t i = 0; i < results.size(); ++i) {
    Symbol& whole = results[i];
    if (const int axis = axis_of_result(i); axis >= 0) {
      whole.var =
          first.rewriter->write_block(whole.var, parts[i].var, axis, start_in(whole, axis).var);
    } else {
      whole = fold_of(i) ? add_to_total(*fold_of(i), whole, parts[i]) : parts[i];
    }
  }
  return results;
}

ir::Program TileLoop::write(std::int64_t count,
                            const std::function<ir::Program(std::int64_t)>& tile_of) const {
  const std::int64_t trips = units() / count, rest = units() % count;
  const ir::Program full_tile = tile_of(count);
  const std::vector<ir::Type> types = chain_->program.output_types();
  return program_of(chain_->program.input_types(), [&](const Symbols& inputs) {
    ir::Rewriter* rewriter = inputs[0].rewriter;
    Symbols results;
    for (std::size_t i = 0; i < types.size(); ++i) {
      const ir::Type part = full_tile.type(full_tile.outputs()[i]);
      // A total that will be rounded to a half needs no f64, however many its parts.
      const std::int64_t parts = is_half(types[i].dtype) ? 1 : trips;
      results.push_back(fold_of(i) ? start_total(rewriter, *fold_of(i), part, parts)
                                   : unwritten(rewriter, types[i]));
    }
    results = counted_loop(
        trips, inputs, results, [&](const Symbols& given, const Symbols& so_far, Symbol trip) {
          return add_tile(full_tile, count, trip * static_cast<double>(count), given, so_far);
        });
    if (rest > 0) {
      results =
          add_tile(tile_of(rest), rest, index_constant(rewriter, trips * count), inputs, results);
    }
    for (std::size_t i = 0; i < types.size(); ++i)
      results[i].var = rewriter->convert(results[i].var, types[i].dtype);
    return results;
  });
}

}  // namespace weft::lowering
