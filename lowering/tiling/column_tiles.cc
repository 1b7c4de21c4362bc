#include "weft/lowering/tiling/column_tiles.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/lowering/tiling/limits.h"
#include "weft/lowering/tiling/masks.h"
#include "weft/lowering/tiling/phases.h"

namespace weft::lowering {
namespace {

using detail::each, detail::joined;
using ir::Equation, ir::Var, ir::Vars;
/// What stands for each of a block's variables.
using Names = std::map<Var, Symbol>;

Symbol truth(ir::Rewriter* rewriter) {
  return {rewriter, rewriter->constant(ir::Scalar::of(true))};
}

struct Columns {
  const LabelledProgram& block;
  InputAxis axis;
  /// The columns of a tile.
  std::int64_t width;
  std::vector<const Equation*> producers = ir::Links(block.program).producer;

  std::int64_t label() const { return block.label_of(axis); }
  std::int64_t tiles() const { return block.extent_of(axis) / width; }
  int axis_in(Var var) const { return block.axis_in(var, label()); }
  ir::Type type_of_tile(Var var) const {
    ir::Type type = block.program.type(var);
    type.shape[axis_in(var)] = width;
    return type;
  }
  /// Null unless the output is an input plus something.
  const Equation* as_update(Var output) const {
    const Equation* sum = producers[output];
    const bool is_update = sum && sum->op.is(ir::kAdd) && !producers[sum->inputs[0]] &&
                           block.program.type(sum->inputs[0]) == block.program.type(output) &&
                           block.program.type(sum->inputs[1]) == block.program.type(output);
    return is_update ? sum : nullptr;
  }
};

/// Writes the values of one tile, each when it is first asked for.
class Tile {
 public:
  /// `whole` has the block's inputs and its values without columns, and `kept` a row for each tile.
  Tile(const Columns& columns, Names whole, Names kept, Symbol number)
      : columns_(columns),
        whole_(std::move(whole)),
        kept_(std::move(kept)),
        number_(number),
        first_(number * static_cast<double>(columns.width)) {}

  /// Has the value written into its row of `rows` as soon as it is computed.
  void keep_in(Var var, Symbol rows) { unfilled_.emplace(var, rows); }
  Symbol rows_of(Var var) {
    value(var);
    return kept_.at(var);
  }

  Symbol value(Var var) {
    if (const auto found = values_.find(var); found != values_.end()) return found->second;
    return values_.emplace(var, find_or_compute(var)).first->second;
  }

  Symbol add_to_fold(const Equation& fold, Symbol total) {
    if (!fold.op.is(ir::kScatterAdd)) return add_to_total(fold.op, total, compute(fold));
    return compute(fold, total);
  }

  Symbol write_output(Var output, Symbol array) {
    const Equation* update = columns_.as_update(output);
    const Symbol part = value(update ? update->inputs[1] : output);
    const ir::Windows window{
        .axes = {columns_.axis_in(output)}, .window = part.type().shape, .clamp = true};
    return array.apply(update ? ir::kScatterAdd(window) : ir::kScatterSet(window), part, first_);
  }

 private:
  Symbol find_or_compute(Var var) {
    ir::Rewriter* rewriter = number_.rewriter;
    const Equation* producer = columns_.producers[var];
    if (producer && producer->op.is(ir::kConstant)) return compute(*producer);
    if (whole_.contains(var))
      return read_part(whole_.at(var), columns_.axis_in(var), first_, columns_.width);
    if (unfilled_.contains(var)) {
      const Symbol row =
          compute(*producer).reshape(ir::inserted(columns_.type_of_tile(var).shape, 0, 1));
      kept_.emplace(var, Symbol{rewriter, rewriter->write_block(unfilled_.at(var).var, row.var, 0,
                                                                number_.var)});
    }
    // Reading a kept value back at once spares a copy, since it is then computed straight into
    // place.
    if (kept_.contains(var)) return {rewriter, rewriter->read_row(kept_.at(var).var, number_.var)};
    return compute(*producer);
  }

  Symbol compute(const Equation& equation, std::optional<Symbol> first_operand = std::nullopt) {
    Vars operands = each(equation.inputs, [&](Var input) { return value(input).var; });
    if (first_operand) operands[0] = first_operand->var;
    const LabelledProgram& block = columns_.block;
    const std::size_t index = &equation - block.program.equations().data();
    return {number_.rewriter,
            ir::add_part(*number_.rewriter, block.program, index, block.labels,
                         block.cut(columns_.axis, columns_.width), operands, first_.var)[0]};
  }

  const Columns& columns_;
  Names whole_, kept_, unfilled_, values_;
  Symbol number_, first_;
};

/// Writes the loops of a block.
class PhaseWriter {
 public:
  PhaseWriter(const Columns& columns, std::optional<ColumnMask> mask, const Symbols& inputs)
      : columns_(columns),
        program_(columns.block.program),
        mask_(mask),
        may_skip_(inputs.back()),
        rewriter_(may_skip_.rewriter) {
    for (std::size_t i = 0; i < program_.inputs().size(); ++i)
      whole_.emplace(program_.inputs()[i], inputs[i]);
  }

  /// The block's outputs.
  Symbols write(const std::vector<Phase>& phases) {
    for (const Phase& phase : phases) {
      for (const int index : phase.before) add_whole(program_.equations()[index]);
      if (mask_ && !live_) list_live_tiles(*mask_);
      if (!phase.folds.empty() || !phase.outputs.empty()) add_loop(phase);
    }
    return each(program_.outputs(), [&](Var output) {
      return outputs_.contains(output) ? outputs_.at(output) : whole_.at(output);
    });
  }

  /// A bool that tells whether the skipped tiles would have changed nothing, if that can be told.
  std::optional<Symbol> prove(const std::vector<Phase>& phases) {
    if (!mask_ || !live_) return std::nullopt;
    Bounds bounds(program_, [&](Var var) { return at_hand(var); }, truth(rewriter_));
    mask_->assume_removed(bounds, program_, rewriter_);
    for (const Phase& phase : phases) {
      for (const Var total : phase.folds) {
        if (!bounds.claim_neutral(*columns_.producers[total], whole_.at(total)))
          return std::nullopt;
      }
      for (const Var output : phase.outputs) {
        const Equation* update = columns_.as_update(output);
        if (!update || !bounds.claim_zero(update->inputs[1])) return std::nullopt;
      }
    }
    return bounds.proof().apply(
        ir::kOr, live_->count.apply(ir::kEqual, static_cast<double>(columns_.tiles())));
  }

 private:
  using TileBody = std::function<Symbols(Tile&, const Symbols& carries)>;
  /// The numbers of the tiles that are not skipped are the first `count` of the list.
  struct LiveTiles {
    Symbol list, count;
  };

  void add_whole(const Equation& equation) {
    rewriter_->set_location(equation.location);
    const Vars operands = each(equation.inputs, [&](Var input) { return whole_.at(input).var; });
    whole_.emplace(equation.outputs[0], Symbol{rewriter_, rewriter_->add(equation.op, operands)});
  }

  /// A view of an input, such as one head's keys, is at hand too.
  std::optional<Symbol> at_hand(Var var) {
    if (whole_.contains(var)) return whole_.at(var);
    const Equation& view = *columns_.producers[var];
    const bool is_view = view.op.is(ir::kGather) || view.op.is(ir::kTranspose) ||
                         view.op.is(ir::kReshape) || view.op.is(ir::kSlice);
    if (!is_view ||
        !std::ranges::all_of(view.inputs, [&](Var input) { return at_hand(input).has_value(); }))
      return std::nullopt;
    add_whole(view);
    return whole_.at(var);
  }

  /// The state is the list, its length and the tiles that have been looked at. Once many more have
  /// been kept than not, as for particles in no order, a costly mask keeps the rest unseen.
  void list_live_tiles(const ColumnMask& mask) {
    const auto tiles = static_cast<double>(columns_.tiles());
    const double patience = mask.is_costly ? std::ceil(tiles / 8) : tiles;
    const auto goes_on = [&](const Symbols& given, const Symbols& state) {
      const Symbol may_skip = given.back(), count = state[1], seen = state[2];
      const Symbol is_patient = (count * 2 - seen).apply(ir::kLess, patience);
      return Symbols{
          may_skip.apply(ir::kAnd, is_patient).apply(ir::kAnd, seen.apply(ir::kLess, tiles))};
    };
    const auto look = [&](const Symbols& given, const Symbols& state) {
      const Symbol count = state[1], seen = state[2];
      const Symbol is_live = mask.keeps_any(tile_of(given, seen).value(mask.var));
      const Symbol list =
          state[0].apply(ir::kScatterSet({{0}, {1}, true}), seen.reshape({1}), count);
      return Symbols{list, count + is_live.apply(ir::kConvert({i64})), seen + 1};
    };
    const Symbol numbers{rewriter_, rewriter_->add(ir::kIota({i64, {columns_.tiles()}, 0}), {})};
    const Symbol zero = index_constant(rewriter_, 0);
    const Symbols last =
        repeat_while(goes_on, joined(constants(), Symbols{may_skip_}), {numbers, zero, zero}, look);
    const Symbol skipped = last[2] - last[1], is_listed = numbers.apply(ir::kLess, last[1]);
    live_ = {choice(is_listed, last[0], numbers + skipped), zero.constant(tiles) - skipped};
  }

  Symbols first_carries(const Phase& phase) const {
    const auto total = [&](Var var) {
      const Equation& fold = *columns_.producers[var];
      return fold.op.is(ir::kScatterAdd)
                 ? whole_.at(fold.inputs[0])
                 : start_total(rewriter_, fold.op, program_.type(var), columns_.tiles());
    };
    const auto output = [&](Var var) {
      const Equation* update = columns_.as_update(var);
      return update ? whole_.at(update->inputs[0]) : unwritten(rewriter_, program_.type(var));
    };
    const auto rows = [&](Var var) {
      const auto [dtype, shape] = columns_.type_of_tile(var);
      return unwritten(rewriter_, {dtype, ir::inserted(shape, 0, columns_.tiles())});
    };
    return joined(each(phase.folds, total), each(phase.outputs, output), each(phase.kept, rows));
  }

  void add_loop(const Phase& phase) {
    const Symbols last =
        for_each_tile(first_carries(phase), [&](Tile& tile, const Symbols& carries) {
          auto rows = carries.end() - std::ssize(phase.kept);
          for (const Var var : phase.kept) tile.keep_in(var, *rows++);
          Symbols next;
          for (const Var var : phase.folds)
            next.push_back(tile.add_to_fold(*columns_.producers[var], carries[next.size()]));
          for (const Var var : phase.outputs)
            next.push_back(tile.write_output(var, carries[next.size()]));
          for (const Var var : phase.kept) next.push_back(tile.rows_of(var));
          return next;
        });
    auto result = last.begin();
    for (const Var var : phase.folds) {
      whole_.emplace(
          var, Symbol{rewriter_, rewriter_->convert((result++)->var, program_.type(var).dtype)});
    }
    for (const Var var : phase.outputs) outputs_.emplace(var, *result++);
    for (const Var var : phase.kept) kept_.emplace(var, *result++);
  }

  /// Everything so far is a constant of a loop, and those that it does not read are dead code.
  Symbols constants() const {
    Symbols all;
    for (const Names* names : {&whole_, &kept_}) {
      for (const auto& [var, symbol] : *names) all.push_back(symbol);
    }
    return all;
  }

  /// `given` starts with those constants, as a loop's body sees them.
  Tile tile_of(const Symbols& given, Symbol number) const {
    auto next = given.begin();
    Names whole = whole_, kept = kept_;
    for (Names* names : {&whole, &kept}) {
      for (auto& [var, symbol] : *names) symbol = *next++;
    }
    return {columns_, std::move(whole), std::move(kept), number};
  }

  /// Goes through the live tiles, or through all if there is no mask.
  Symbols for_each_tile(const Symbols& carries, const TileBody& body) {
    const auto trip = [&](const Symbols& given, const Symbols& state, Symbol number) {
      Tile tile = tile_of(given, number);
      return body(tile, state);
    };
    if (!live_) return counted_loop(columns_.tiles(), constants(), carries, trip);

    const auto has_more = [](const Symbols& given, const Symbols& state) {
      return Symbols{state.back().apply(ir::kLess, given.back())};
    };
    const auto next_tile = [&](const Symbols& given, const Symbols& state) {
      const Symbol list = given.rbegin()[1], done = state.back();
      const Symbol number{list.rewriter, list.rewriter->read_row(list.var, done.var)};
      return joined(trip(given, detail::before(state, std::ssize(carries)), number),
                    Symbols{done + 1});
    };
    return repeat_while(has_more, joined(constants(), Symbols{live_->list, live_->count}),
                        joined(carries, Symbols{index_constant(rewriter_, 0)}), next_tile);
  }

  const Columns& columns_;
  const ir::Program& program_;
  std::optional<ColumnMask> mask_;
  Symbol may_skip_;
  ir::Rewriter* rewriter_;
  Names whole_, kept_, outputs_;
  std::optional<LiveTiles> live_;
};

/// The divisor of the columns whose tiles are nearest to the wanted size, if any is near.
std::optional<std::int64_t> tile_width(std::int64_t columns, std::int64_t bytes_per_column,
                                       bool multiplies) {
  // A narrower tile would not repay starting its kernels, or loading a product's totals. With no
  // product to hide the second cache behind, a few arrays must fit in the first together.
  const std::int64_t wanted = std::max<std::int64_t>(
      kTileBytes / bytes_per_column / (multiplies ? 1 : 4), multiplies ? 64 : 16);
  const auto distance = [&](std::int64_t width) {
    return std::abs(std::log(static_cast<double>(width) / static_cast<double>(wanted)));
  };
  std::optional<std::int64_t> best;
  for (std::int64_t width = wanted / 4 + 1; width <= std::min(4 * wanted, columns / 2); ++width) {
    if (columns % width == 0 && (!best || distance(width) < distance(*best))) best = width;
  }
  return best;
}

/// The longest axis, if it is long enough to matter.
std::optional<Columns> choose_columns(const LabelledProgram& block) {
  std::vector<InputAxis> axes = block.widest_axes();
  std::erase_if(axes, [&](InputAxis axis) { return !block.can_cut(axis); });
  if (axes.empty()) return std::nullopt;
  const InputAxis axis =
      std::ranges::max(axes, {}, [&](InputAxis some) { return block.extent_of(some); });
  const std::int64_t bytes = block.widest().bytes(), columns = block.extent_of(axis);
  if (bytes <= kMaxBlockBytes && !find_mask(block, block.label_of(axis))) return std::nullopt;
  const bool multiplies = std::ranges::any_of(
      block.program.equations(), [](const Equation& equation) { return equation.op.is(ir::kDot); });
  const std::optional<std::int64_t> width = tile_width(columns, bytes / columns, multiplies);
  return width ? std::optional(Columns{block, axis, *width}) : std::nullopt;
}

}  // namespace

BlockProgram in_column_tiles(const ir::Program& block) {
  const LabelledProgram labelled(block);
  const std::optional<Columns> columns = choose_columns(labelled);
  const std::vector<ir::Type> types = joined(block.input_types(), std::vector{ir::Type{bool_, {}}});
  bool can_skip = false;
  const auto write = [&](std::optional<ColumnMask> mask) {
    return program_of(types, [&](const Symbols& inputs) {
      const Symbols is_right{truth(inputs[0].rewriter)};
      if (!columns)
        return joined(call(block, detail::before(inputs, std::ssize(inputs) - 1)), is_right);
      const std::vector<Phase> phases = plan_phases(labelled, columns->label());
      PhaseWriter writer(*columns, mask, inputs);
      const Symbols outputs = writer.write(phases);
      const std::optional<Symbol> proof = writer.prove(phases);
      can_skip = proof.has_value();
      return joined(outputs, proof ? Symbols{*proof} : is_right);
    });
  };
  if (const auto mask = columns ? find_mask(labelled, columns->label()) : std::nullopt) {
    const ir::Program skipping = write(mask);
    if (can_skip) return {skipping, true};
  }
  return {write(std::nullopt), false};
}

}  // namespace weft::lowering
