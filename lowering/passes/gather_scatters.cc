#include "weft/lowering/passes/gather_scatters.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/hoist_invariants.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/passes/collisions.h"
#include "weft/lowering/passes/row_order.h"
#include "weft/lowering/passes/update_recipe.h"
#include "weft/lowering/passes/widen_scatters.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using detail::joined;
using ir::Equation, ir::Rewriter, ir::Var, ir::Vars;

/// The updates that no layer has are scattered this many at a time.
constexpr std::int64_t kBatch = 256;
/// One kernel takes no more layers, and reads no more arrays for all of them together.
constexpr std::int64_t kMaxLayersInPass = 8, kMaxReadsInPass = kMaxKernelBuffers - 4;
/// A constant with wider entries is quick to gather, and large to keep a copy of.
constexpr std::int64_t kMaxReorderedWidth = 4;

Symbol entries_at(Symbol array, Symbol indices, bool clamp = true) {
  const Shape entry = ir::drop(array.type().shape, {0});
  return array.apply(ir::kGather({{0}, ir::inserted(entry, 0, 1), clamp}), indices)
      .reshape(ir::inserted(entry, 0, indices.type().size()));
}

/// A gather at a constant would be copied in front of the loop, and a slice is not.
Symbol entries_from(Symbol array, Symbol start, std::int64_t count) {
  Rewriter& rewriter = *array.rewriter;
  if (const Equation* known = rewriter.producer(start.var); known && known->op.is(ir::kConstant)) {
    const auto first = known->op.as<ir::Constant>().value.as<std::int64_t>();
    return {&rewriter, rewriter.slice_axis(array.var, 0, first, count)};
  }
  Shape window = array.type().shape;
  window[0] = count;
  return array.apply(ir::kGather({{0}, window, /*clamp=*/true}), start);
}

/// A scatter, seen as a list of updates that each go to one row.
struct Sizes {
  Sizes(const ir::Program& body, const Equation& scatter) {
    const int axes = scatter.op.as<ir::Windows>().axes.size();
    const Shape& shape = body.type(scatter.inputs[0]).shape;
    rows = ir::product(ir::subrange(shape, 0, axes));
    width = ir::product(ir::subrange(shape, axes, shape.size()));
    updates = body.type(scatter.inputs[1]).size() / width;
  }

  std::int64_t rows, width, updates;
};

bool can_be_gathered(const ir::Program& body, const ir::Invariants& invariants,
                     const Equation& equation) {
  if (!ir::is_scatter(equation.op) || !equation.op.primitive()->combiner) return false;
  const auto& [axes, window, clamp] = equation.op.as<ir::Windows>();
  const auto is_constant = [&](Var var) { return invariants.contains(var); };
  if (axes != Dims::range(0, axes.size()) || ir::product(ir::pick(window, axes)) != 1 ||
      body.type(equation.inputs[0]).size() == 0 ||
      itemsize(body.type(equation.inputs[0]).dtype) < itemsize(f32) ||
      !std::ranges::all_of(detail::from(equation.inputs, 2), is_constant)) {
    return false;
  }
  const Sizes sizes(body, equation);
  return sizes.updates >= kMinGatheredUpdates && sizes.rows >= kMinGatheringRows &&
         sizes.updates >= sizes.rows && sizes.updates <= kMaxPlainTerms * sizes.rows &&
         std::in_range<std::int32_t>(4 * sizes.updates);
}

/// Writes what replaces one scatter, in the loop's body.
class Gatherer {
 public:
  /// What it reads, in this order. The ingredients follow.
  enum Source : std::uint8_t { kOrder, kIsUpdate, kEnd, kRows, kFirstIngredient };

  /// `is_in_order` flags the ingredients that have been put in the new order.
  Gatherer(const ir::Op& scatter, const Sizes& sizes, const UpdateRecipe& recipe,
           detail::Mask is_in_order)
      : scatter_(scatter), sizes_(sizes), recipe_(recipe), is_in_order_(std::move(is_in_order)) {
    const std::int64_t layers = ir::ceil_div(sizes.updates, sizes.rows);
    const std::int64_t most = std::clamp<std::int64_t>(
        kMaxReadsInPass / (std::ssize(recipe.ingredients()) + 1), 1, kMaxLayersInPass);
    passes_ = ir::ceil_div(layers, most);
    layers_in_pass_ = ir::ceil_div(layers, passes_);
  }

  std::int64_t layers() const { return passes_ * layers_in_pass_; }

  Symbol add(Symbol array, const Symbols& sources) const {
    const ir::Type type = array.type();
    array = array.reshape({sizes_.rows, sizes_.width});
    const auto pass = [&](const Symbols& own_sources, const Symbols& arrays, Symbol number) {
      return Symbols{add_layers(arrays[0], own_sources, number * (layers_in_pass_ * sizes_.rows))};
    };
    array = passes_ == 1 ? add_layers(array, sources, std::nullopt)
                         : counted_loop(passes_, sources, {array}, pass)[0];
    // A row may have any number of updates left, so their sum could drift.
    const bool widens = type.dtype == f32 && is_accumulating_scatter(scatter_);
    array = add_rest(converted(array, widens ? f64 : type.dtype), sources);
    return converted(array, type.dtype).reshape(type.shape);
  }

 private:
  static Symbol converted(Symbol x, DType dtype) {
    return {x.rewriter, x.rewriter->convert(x.var, dtype)};
  }

  /// So many updates of the new order, as rows.
  Symbol updates_from(Symbol start, std::int64_t count, const Symbols& sources) const {
    Vars ingredients;
    for (std::size_t i = 0; i < is_in_order_.size(); ++i) {
      Symbol entries = sources[kFirstIngredient + i];
      if (is_in_order_[i]) {
        entries = entries_from(entries, start, count);
      } else if (recipe_.ingredients()[i].is_by_update) {
        entries = entries_at(entries, entries_from(sources[kOrder], start, count));
      }
      ingredients.push_back(entries.var);
    }
    return Symbol{start.rewriter, recipe_.add(*start.rewriter, ingredients, count)}.reshape(
        {count, sizes_.width});
  }

  /// One pass, from the entry `first` of the order or else from its start.
  Symbol add_layers(Symbol array, const Symbols& sources, std::optional<Symbol> first) const {
    const ir::Primitive& combiner = *scatter_.primitive()->combiner;
    const Symbol neutral{
        array.rewriter, array.rewriter->constant(ir::neutral_update(combiner, array.type().dtype))};
    for (std::int64_t layer = 0; layer < layers_in_pass_; ++layer) {
      Symbol start{array.rewriter, array.rewriter->constant(ir::Scalar::of(layer * sizes_.rows))};
      if (first) start = *first + start;
      const Symbol has_update =
          entries_from(sources[kIsUpdate], start, sizes_.rows).reshape({sizes_.rows, 1});
      const Symbol updates = updates_from(start, sizes_.rows, sources);
      array = array.apply(combiner, choice(has_update, updates, neutral));
    }
    return array;
  }

  /// A `while` over the batches, of which a regular matrix has none.
  Symbol add_rest(Symbol array, const Symbols& sources) const {
    Rewriter& outer = *array.rewriter;
    const Symbol first{&outer, outer.constant(ir::Scalar::of(layers() * sizes_.rows))};
    const auto test = [](const Symbols& given, const Symbols& state) {
      return Symbols{state[1].apply(ir::kLess, converted(given[kEnd], i64))};
    };
    const auto step = [&](const Symbols& given, const Symbols& state) {
      const Symbol so_far = state[0], start = state[1];
      const Symbol updates = converted(updates_from(start, kBatch, given), so_far.type().dtype);
      const ir::Op scatter = scatter_.with(ir::Windows{{0}, {1, sizes_.width}, /*clamp=*/false});
      const Symbol next = so_far.apply(scatter, updates.reshape({kBatch, 1, sizes_.width}),
                                       entries_from(given[kRows], start, kBatch));
      return Symbols{next, start + kBatch};
    };
    return repeat_while(test, sources, {array, first}, step)[0];
  }

  const ir::Op& scatter_;
  Sizes sizes_;
  const UpdateRecipe& recipe_;
  detail::Mask is_in_order_;
  std::int64_t passes_, layers_in_pass_;
};

/// Rewrites one loop. What is prepared in front of it becomes its first constants.
class LoopRewriter {
 public:
  LoopRewriter(Rewriter& outer, const ir::Program& body, const ir::Invariants& invariants,
               const Vars& constants)
      : outer_(outer),
        body_(body),
        links_(body),
        invariants_(invariants),
        in_front_(ir::add_invariants(outer, body, constants)),
        names_(body.var_count()) {
    for (const Var input : body.inputs()) names_[input] = step_.add_input(body.type(input));
  }

  void copy(const Equation& equation, bool is_gathered) {
    const detail::SiteScope site(detail::site_of(equation));
    step_.set_location(equation.location);
    const Vars results = is_gathered
                             ? Vars{gather(equation)}
                             : step_.add_all(equation.op, detail::picked(names_, equation.inputs));
    for (std::size_t i = 0; i < results.size(); ++i) names_[equation.outputs[i]] = results[i];
  }

  const Vars& prepared() const { return prepared_; }

  ir::Program finish() && {
    const ir::Program step = std::move(step_).finish(detail::picked(names_, body_.outputs()));
    const std::vector<ir::Type> types = step.input_types();
    const auto own = std::ssize(body_.inputs());
    Rewriter reordered;
    const Vars first = reordered.add_inputs(detail::from(types, own));
    const Vars outputs =
        reordered.call(step, joined(reordered.add_inputs(detail::before(types, own)), first));
    return std::move(reordered).finish(outputs);
  }

 private:
  Symbol pass_in(Symbol value) {
    prepared_.push_back(value.var);
    return {&step_, step_.add_input(value.type())};
  }

  Var gather(const Equation& scatter) {
    const Sizes sizes(body_, scatter);
    const UpdateRecipe recipe(body_, links_, invariants_, scatter.inputs[1], sizes.updates);
    const auto can_reorder = [&](const UpdateRecipe::Ingredient& ingredient) {
      return ingredient.is_by_update && in_front_[ingredient.var] &&
             body_.type(ingredient.var).size() <= kMaxReorderedWidth * sizes.updates;
    };
    const detail::Mask is_in_order = detail::each(recipe.ingredients(), can_reorder);
    const Gatherer gatherer(scatter.op, sizes, recipe, is_in_order);

    const auto [order, rows] = order_for(scatter, sizes, gatherer.layers());
    const Symbol updates = unsigned_index(order.updates);
    Symbols sources =
        detail::each(Symbols{updates, updates.apply(ir::kLess, sizes.updates), order.end, rows},
                     [&](Symbol value) { return pass_in(value); });
    for (std::size_t i = 0; i < is_in_order.size(); ++i) {
      const auto [var, is_by_update, is_clamped] = recipe.ingredients()[i];
      Symbol value =
          is_in_order[i] ? Symbol{&outer_, *in_front_[var]} : Symbol{&step_, names_[var]};
      if (is_by_update && value.type().shape[0] != sizes.updates)
        value = value.reshape({sizes.updates, sizes.width});
      if (is_in_order[i]) {
        value = entries_at(value, updates);
        value = pass_in(is_clamped ? unsigned_index(value) : value);
      }
      sources.push_back(value);
    }
    return gatherer.add({&step_, names_[scatter.inputs[0]]}, sources).var;
  }

  /// Such an index is quicker to clamp.
  static Symbol unsigned_index(Symbol index) {
    return index.type().dtype == i32 ? index.apply(ir::kMax, 0).apply(ir::kConvert({u32})) : index;
  }

  /// The order, and the row of each update in it.
  std::pair<RowOrder, Symbol> order_for(const Equation& scatter, const Sizes& sizes,
                                        std::int64_t layers) {
    // `Cells` asks only for the types of the array and the updates.
    Vars operands = {outer_.filled(body_.type(scatter.inputs[0]), {}),
                     outer_.filled(body_.type(scatter.inputs[1]), {})};
    for (const Var index : detail::from(scatter.inputs, 2)) operands.push_back(*in_front_[index]);
    const Symbol places{&outer_,
                        Cells(outer_, scatter.op.as<ir::Windows>(), operands).places(outer_)};
    const std::int64_t length = layers * sizes.rows + ir::ceil_div(sizes.updates, kBatch) * kBatch;
    const RowOrder order = order_by_rows(places, sizes.rows, layers, length);
    return {order, entries_at(places, order.updates, /*clamp=*/false) - 1};
  }

  Rewriter& outer_;
  const ir::Program& body_;
  const ir::Links links_;
  const ir::Invariants& invariants_;
  Rewriter step_;
  // By variable of the old body.
  std::vector<std::optional<Var>> in_front_;
  Vars names_;
  Vars prepared_;
};

bool is_gathered(const ir::Program& body, const ir::Invariants& invariants,
                 const Equation& equation) {
  return !invariants.contains(equation) && can_be_gathered(body, invariants, equation);
}

bool has_any_to_gather(const ir::Program& body, std::int64_t constants) {
  const ir::Invariants invariants(body, constants);
  return std::ranges::any_of(body.equations(), [&](const Equation& equation) {
    return is_gathered(body, invariants, equation);
  });
}

template <class Loop>
Vars gather_in(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  Loop loop = op.as<Loop>();
  const ir::Program& body = op.programs().back();
  const ir::Invariants invariants(body, loop.constants);
  LoopRewriter step(rewriter, body, invariants, detail::before(inputs, loop.constants));
  for (const Equation& equation : body.equations())
    step.copy(equation, is_gathered(body, invariants, equation));
  const Vars prepared = step.prepared();
  loop.constants += std::ssize(prepared);
  std::vector<ir::Program> programs;
  if (op.is(ir::kWhile)) {
    programs.push_back(ir::with_leading_inputs(
        op.programs()[0], detail::each(prepared, [&](Var var) { return rewriter.type(var); })));
  }
  programs.push_back(std::move(step).finish());
  return rewriter.add_all(op.with(loop).with_programs(std::move(programs)),
                          joined(prepared, inputs));
}

/// A solver that starts near its solution ends before the order would pay. So the first trips run
/// as they are written, and only a loop that uses them all up is prepared.
Vars gather_in_while(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  constexpr std::int64_t kPlainTrips = kMinTripsToGather / 2;
  const std::int64_t constants = op.as<ir::While>().constants;
  const auto apply = [&](int which, const Symbols& given, const Symbols& state) {
    return call(op.programs()[which], joined(given, detail::before(state, std::ssize(state) - 1)));
  };
  const auto test = [&](const Symbols& given, const Symbols& state) {
    return Symbols{
        apply(0, given, state)[0].apply(ir::kAnd, state.back().apply(ir::kLess, kPlainTrips))};
  };
  const auto step = [&](const Symbols& given, const Symbols& state) {
    return joined(apply(1, given, state), Symbols{state.back() + 1});
  };
  const Symbols operands = symbols_of(&rewriter, joined(inputs, Vars{rewriter.constant({i64, 0})}));
  Symbols early = repeat_while(test, detail::before(operands, constants),
                               detail::from(operands, constants), step);
  const Symbol may_go_on = early.back().apply(ir::kEqual, kPlainTrips).apply(ir::kConvert({i32}));
  early.pop_back();

  const auto types = op.programs()[1].input_types();
  const auto end = [&](const Symbols& all) { return detail::from(all, constants); };
  const auto go_on = [&](const Symbols& all) {
    return symbols_of(all[0].rewriter, gather_in<ir::While>(*all[0].rewriter, op, vars_of(all)));
  };
  return rewriter.add_all(
      ir::Op(ir::kCond).with_programs({program_of(types, end), program_of(types, go_on)}),
      joined(Vars{may_go_on.var}, detail::before(inputs, constants), vars_of(early)));
}

}  // namespace

ir::Program gather_constant_scatters(const ir::Program& program) {
  bool has_changed = false;
  const auto rule = [&](Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
    std::optional<Vars> results;
    // A test that prints must not run once more.
    if (op.is(ir::kWhile) && !op.programs()[0].has_effects() &&
        has_any_to_gather(op.programs()[1], op.as<ir::While>().constants)) {
      results = gather_in_while(rewriter, op, inputs);
    }
    if (op.is(ir::kScan) && op.as<ir::Scan>().length >= kMinTripsToGather &&
        has_any_to_gather(op.programs()[0], op.as<ir::Scan>().constants)) {
      results = gather_in<ir::Scan>(rewriter, op, inputs);
    }
    has_changed |= results.has_value();
    return results;
  };
  const ir::Program result = ir::replace_nesting_equations(program, rule);
  // Scatters with the same indices then share one order, also in different loops.
  return has_changed ? ir::simplify(ir::eliminate_dead_code(result)) : result;
}

}  // namespace weft::lowering
