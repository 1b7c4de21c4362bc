#include "weft/lowering/tiling/chains.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/labels.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/dot.h"
#include "weft/lowering/passes/wide_products.h"
#include "weft/lowering/tiling/limits.h"

namespace weft::lowering {
namespace {

using detail::Mask;
using ir::Equation, ir::Var, ir::Vars;
using Producers = std::vector<const Equation*>;

bool is_zeros(Var var, const Producers& producers) {
  const Equation* producer = producers[var];
  if (producer && producer->op.is(ir::kBroadcast)) return is_zeros(producer->inputs[0], producers);
  return ir::is_zero_constant(producer);
}

/// Writes a chain's program.
class ChainWriter {
 public:
  ChainWriter(const ir::Program& whole, const Producers& producers, TileRunner runner)
      : whole_(whole), producers_(producers), runner_(runner), names_(whole.var_count()) {}

  void add(const Equation& equation) {
    Vars operands = detail::each(equation.inputs, [&](Var input) { return operand(input); });
    rewriter_.set_location(equation.location);
    const DType dtype = whole_.type(equation.outputs[0]).dtype;
    if (const DType wide = dtype_of_sums(equation.op, dtype); wide != dtype) {
      for (Var& operand : operands) {
        if (is_float(rewriter_.type(operand).dtype)) operand = rewriter_.convert(operand, wide);
      }
    }
    names_[equation.outputs[0]] = rewriter_.add(equation.op, operands);
  }

  std::pair<ir::Program, Vars> finish(const Vars& results) && {
    const Vars outputs = detail::each(results, [&](Var result) { return names_[result].value(); });
    return merge_leaves(std::move(rewriter_).finish(outputs));
  }

 private:
  /// Partial sums must not be rounded to halves, and any number of updates may meet in a scatter.
  DType dtype_of_sums(const ir::Op& op, DType dtype) const {
    if (runner_ == TileRunner::kGpu) return dtype;
    if (op.is(ir::kScatterAdd) && is_float(dtype)) return f64;
    const bool sums = op.is(ir::kReduceSum) || op.is(ir::kDot);
    return sums && (dtype == f16 || dtype == bf16) ? f32 : dtype;
  }

  /// A GPU's product must see that its factors are halves.
  bool is_made_again(const Equation& equation) const {
    if (equation.op.is(ir::kConstant) || equation.op.is(ir::kBroadcast)) return true;
    return runner_ == TileRunner::kGpu && widens_half(whole_, equation);
  }

  /// Each use of a leaf is an input of its own. In `dot(x, x)` one is rows and the other columns.
  Var operand(Var var) {
    if (names_[var]) return rewriter_.convert(*names_[var], whole_.type(var).dtype);
    const Equation* producer = producers_[var];
    if (producer && is_made_again(*producer)) {
      const Vars operands =
          detail::each(producer->inputs, [&](Var input) { return operand(input); });
      rewriter_.set_location(producer->location);
      return rewriter_.add(producer->op, operands);
    }
    leaves_.push_back(var);
    return rewriter_.add_input(whole_.type(var));
  }

  /// Uses of a leaf that turn out to have the same labels share one input again.
  std::pair<ir::Program, Vars> merge_leaves(const ir::Program& program) const {
    const ir::ProgramLabels labels = ir::label_axes(program);
    std::vector<std::pair<Var, Dims>> roles;
    std::vector<std::int64_t> positions;
    for (std::size_t i = 0; i < leaves_.size(); ++i) {
      const std::pair role(leaves_[i], labels.vars[program.inputs()[i]]);
      positions.push_back(std::ranges::find(roles, role) - roles.begin());
      if (positions.back() == std::ssize(roles)) roles.push_back(role);
    }
    const Vars leaves = detail::each(roles, [](const auto& role) { return role.first; });
    return {ir::with_inputs(program, whole_.types(leaves), positions), leaves};
  }

  const ir::Program& whole_;
  const Producers& producers_;
  TileRunner runner_;
  ir::Rewriter rewriter_;
  /// By variable of the whole program.
  std::vector<std::optional<Var>> names_;
  Vars leaves_;
};

bool reads_any(const Equation& equation, const Mask& vars) {
  return std::ranges::any_of(equation.inputs, [&](Var input) -> bool { return vars[input]; });
}

bool writes_any(const Equation& equation, const Mask& vars) {
  return std::ranges::any_of(equation.outputs, [&](Var output) -> bool { return vars[output]; });
}

void flag(Mask& mask, std::span<const Var> vars) {
  for (const Var var : vars) mask[var] = true;
}

/// By equation: those in `first`, and those that must come after one of them.
Mask with_followers(const ir::Program& program, Mask first) {
  Mask is_later(program.var_count());
  bool has_later_effect = false;
  for (std::size_t i = 0; i < first.size(); ++i) {
    const Equation& equation = program.equations()[i];
    first[i] = first[i] || reads_any(equation, is_later) ||
               (has_later_effect && equation.op.has_effects());
    if (!first[i]) continue;
    flag(is_later, equation.outputs);
    has_later_effect |= equation.op.has_effects();
  }
  return first;
}

bool has_large_value(const ir::Program& program) {
  return std::ranges::any_of(program.equations(), [&](const Equation& equation) {
    return std::ranges::any_of(equation.op.programs(), has_large_value) ||
           (!equation.outputs.empty() &&
            program.type(equation.outputs[0]).bytes() >= kMinTiledBytes);
  });
}

/// A `checkpoint` puts a barrier before its second computation. A pattern that passed through it
/// would have to be stored, which matters if it is much larger than the other operands.
ir::Program with_patterns_around_barriers(const ir::Program& program, TileRunner runner) {
  const auto is_barrier = [](const Equation& equation) { return equation.op.is(ir::kBarrier); };
  if (std::ranges::none_of(program.equations(), is_barrier)) return program;
  const WideValues wide(program, runner);
  const auto bypass = [&](ir::Rewriter& rewriter, const ir::Op& op,
                          const Vars& inputs) -> std::optional<Vars> {
    if (!op.is(ir::kBarrier)) return std::nullopt;
    const Vars& old = rewriter.old_equation().inputs;
    std::int64_t stored = 0;
    for (const Var var : old) {
      if (!wide.is_pattern(var)) stored = std::max(stored, program.type(var).size());
    }
    Vars results = rewriter.add_all(op, inputs);
    for (std::size_t i = 0; i < old.size(); ++i) {
      if (stored > 0 && program.type(old[i]).size() >= kMinWidening * stored)
        results[i] = inputs[i];
    }
    return results;
  };
  return ir::replace_own_equations(program, bypass);
}

}  // namespace

bool is_reduction(const ir::Op& op) {
  return op.is(ir::kReduceSum) || op.is(ir::kReduceProd) || op.is(ir::kReduceMax) ||
         op.is(ir::kReduceMin);
}

WideValues::WideValues(const ir::Program& program, TileRunner runner)
    : program_(program),
      runner_(runner),
      kinds_(program.var_count()),
      has_product_(program.var_count()),
      producers_(ir::Links(program).producer) {
  std::vector<std::int64_t> source_size(program.var_count());
  for (Var var = 0; var < program.var_count(); ++var) source_size[var] = program.type(var).size();
  for (const Equation& equation : program.equations()) {
    if (can_be_tiled(equation)) classify(equation, source_size);
  }
}

bool WideValues::can_be_tiled(const Equation& equation) const {
  using enum ir::Family;
  const ir::Op& op = equation.op;
  if (equation.outputs.size() != 1) return false;
  const Shape& shape = program_.type(equation.outputs[0]).shape;
  if (shape.size() - std::ranges::count(shape, 1) > kMaxChainRank) return false;
  if (op.is(ir::kDot)) {
    const auto [batch, m, n, k] = ir::dot_sizes(program_, equation);
    return std::min({m, n, k}) <= kMaxTiledProductSide;
  }
  if (op.family() == kWindow) return runner_ == TileRunner::kGpu;
  if (op.is(ir::kScatterAdd))
    return runner_ == TileRunner::kThread && is_zeros(equation.inputs[0], producers_);
  return op.family() == kElementwise || op.family() == kShape || op.is(ir::kGather) ||
         (op.family() == kReduce && !op.is(ir::kReduceProd));
}

/// `source_size` has the elements of the largest array in memory that each variable is made from.
void WideValues::classify(const Equation& equation, std::vector<std::int64_t>& source_size) {
  const ir::Op& op = equation.op;
  const Var result = equation.outputs[0];
  const auto reads = [&](Kind kind) {
    return std::ranges::any_of(equation.inputs, [&](Var input) { return kinds_[input] == kind; });
  };
  std::int64_t source = 0;
  // A list of neighbours is read once, and what it picks from is read again and again.
  for (const Var input : op.is(ir::kGather) ? Vars{equation.inputs[0]} : equation.inputs) {
    source = op.is(ir::kConcatenate) ? source + source_size[input]
                                     : std::max(source, source_size[input]);
  }
  const std::int64_t size = program_.type(result).size();
  const bool is_large = size >= std::max(kMinWideElements, kMinWidening * source);
  const bool maps = op.family() == ir::Family::kElementwise || op.family() == ir::Family::kShape;
  if ((op.is(ir::kConstant) || op.is(ir::kBroadcast)) && !reads(Kind::kWide) &&
      !reads(Kind::kSummary)) {
    kinds_[result] = Kind::kRepeated;
    source_size[result] = source;
  } else if (is_large && !op.is(ir::kScatterAdd)) {
    kinds_[result] = Kind::kWide;
    source_size[result] = source;
    has_product_[result] =
        op.is(ir::kDot) || op.family() == ir::Family::kWindow || reads_any(equation, has_product_);
  } else if ((is_reduction(op) && reads(Kind::kWide) && program_.type(result).dtype != bool_) ||
             (maps && reads(Kind::kSummary) && !reads(Kind::kWide))) {
    kinds_[result] = Kind::kSummary;
  }
}

bool WideValues::is_pattern(Var var) const {
  if (kinds_[var] == Kind::kRepeated) return program_.type(var).size() >= kMinWideElements;
  return is_wide(var) && !has_product_[var];
}

bool WideValues::is_wide_float(Var var) const {
  return is_wide(var) && is_float(program_.type(var).dtype);
}

// Masks are left out, because one may serve all the layers of a model and costs little to make
// again. So is a pattern that only meets products, such as a bias.
std::vector<WideValues::Family> WideValues::families() const {
  Vars parents(program_.var_count());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](Var var) {
    while (parents[var] != var) var = parents[var] = parents[parents[var]];
    return var;
  };
  // A comparison belongs with its operands.
  Mask is_core(program_.var_count());
  std::vector<std::pair<int, Var>> sinks;
  std::vector<std::pair<Var, Var>> uses_of_patterns;
  Vars needed_whole(program_.outputs().begin(), program_.outputs().end());
  for (int i = 0; i < std::ssize(program_.equations()); ++i) {
    const Equation& equation = program_.equations()[i];
    if (!can_be_tiled(equation)) {
      needed_whole.insert(needed_whole.end(), equation.inputs.begin(), equation.inputs.end());
      continue;
    }
    const Var result = equation.outputs[0];
    const bool reads_core = reads_any(equation, is_core);
    is_core[result] = is_wide(result) && (reads_core || is_wide_float(result));
    if (reads_core && !is_wide(result)) sinks.emplace_back(i, result);
    for (const Var input : equation.inputs) {
      if (!is_core[input]) continue;
      if (has_product_[result] && is_pattern(input)) {
        uses_of_patterns.emplace_back(input, result);
      } else {
        parents[root_of(input)] = root_of(result);
      }
    }
  }
  Mask has_sink(program_.var_count());
  for (const auto& [equation, result] : sinks) has_sink[root_of(result)] = true;
  std::erase_if(uses_of_patterns, [&](const auto& use) { return !has_sink[root_of(use.first)]; });
  for (const auto& [pattern, result] : uses_of_patterns)
    parents[root_of(pattern)] = root_of(result);

  std::map<Var, Family> by_root;
  for (const auto& [equation, result] : sinks) by_root[root_of(result)].sinks.push_back(equation);
  for (Var var = 0; var < program_.var_count(); ++var) {
    if (!is_core[var]) continue;
    std::int64_t& bytes = by_root[root_of(var)].bytes;
    bytes = std::max(bytes, program_.type(var).bytes());
  }
  for (const Var var : needed_whole) {
    if (is_core[var]) by_root.erase(root_of(var));
  }
  std::vector<Family> found;
  for (auto& [root, family] : by_root) {
    if (!family.sinks.empty() && family.bytes >= kMinTiledBytes) found.push_back(std::move(family));
  }
  std::ranges::sort(found, {}, &Family::sinks);
  return found;
}

/// By equation: the sinks, and all that lies on a path from one to another.
std::optional<Mask> WideValues::members_between(const Sinks& sinks) const {
  Mask is_sink(program_.equations().size());
  for (const int sink : sinks) is_sink[sink] = true;
  Mask members = with_followers(program_, is_sink), is_needed(program_.var_count());
  for (auto i = std::ssize(members) - 1; i >= 0; --i) {
    const Equation& equation = program_.equations()[i];
    members[i] = is_sink[i] || (members[i] && writes_any(equation, is_needed));
    if (!members[i]) continue;
    if (!can_be_tiled(equation)) return std::nullopt;
    flag(is_needed, equation.inputs);
  }
  return members;
}

/// The members, and the wide values and summaries behind them.
std::vector<const Equation*> WideValues::needed_for(const Mask& members) const {
  std::vector<const Equation*> needed;
  Mask is_read(program_.var_count());
  for (auto i = std::ssize(members) - 1; i >= 0; --i) {
    const Equation& equation = program_.equations()[i];
    if (!members[i] &&
        !(writes_any(equation, is_read) && kinds_[equation.outputs[0]] >= Kind::kWide))
      continue;
    needed.push_back(&equation);
    flag(is_read, equation.inputs);
  }
  std::ranges::reverse(needed);
  return needed;
}

/// The results of the replaced equations that the rest of the program still reads.
Vars WideValues::live_results(const Mask& replaced) const {
  Vars results;
  Mask is_live(program_.var_count());
  flag(is_live, program_.outputs());
  for (auto i = std::ssize(replaced) - 1; i >= 0; --i) {
    const Equation& equation = program_.equations()[i];
    if (!writes_any(equation, is_live) && !equation.op.has_effects()) continue;
    replaced[i] ? results.push_back(equation.outputs[0]) : flag(is_live, equation.inputs);
  }
  std::ranges::reverse(results);
  return results;
}

std::optional<Chain> WideValues::chain_of(const Sinks& sinks) const {
  const std::optional<Mask> members = members_between(sinks);
  if (!members) return std::nullopt;
  const std::vector<const Equation*> equations = needed_for(*members);
  if (std::ssize(equations) > kMaxChainEquations) return std::nullopt;
  // A wide member stays where it is too, for the sake of any other chain that needs it.
  Mask replaced = *members;
  for (std::size_t i = 0; i < replaced.size(); ++i) {
    replaced[i] = replaced[i] && !is_wide(program_.equations()[i].outputs[0]);
  }
  ChainWriter writer(program_, producers_, runner_);
  for (const Equation* equation : equations) writer.add(*equation);
  const Vars results = live_results(replaced);
  const auto [program, leaves] = std::move(writer).finish(results);
  if (leaves.empty() || results.empty()) return std::nullopt;
  return Chain{ir::eliminate_dead_code(program), leaves, results, replaced};
}

std::optional<Chain> WideValues::last_chain(
    const Family& family, const std::function<bool(const ir::Program&)>& test) const {
  constexpr std::size_t kMaxSinksToSplit = 24;
  const auto attempt = [&](const Sinks& sinks) {
    std::optional<Chain> chain = chain_of(sinks);
    return chain && test(chain->program) ? chain : std::nullopt;
  };
  std::optional<Chain> last = attempt(family.sinks);
  if (last || family.bytes < kMinRecomputedBytes || family.sinks.size() > kMaxSinksToSplit)
    return last;
  Sinks sinks;
  int chains = 1;
  for (const int sink : family.sinks) {
    sinks.push_back(sink);
    last = attempt(sinks);
    if (!last && sinks.size() > 1 && ++chains <= kMaxChainsPerValue) last = attempt(sinks = {sink});
    if (!last) break;
  }
  return last;
}

// No leaf follows a replaced equation, or else it would be a member. So the chain can run after all
// that does not follow it.
ir::Program WideValues::replace(const Chain& chain, const ir::Program& replacement) const {
  const std::span<const Equation> equations = program_.equations();
  const Mask is_later = with_followers(program_, chain.replaced);
  const auto first = static_cast<std::size_t>(detail::flagged_positions(chain.replaced).back());
  ir::Rewriter rewriter;
  std::vector<std::optional<Var>> names(program_.var_count());
  const auto renamed = [&](std::span<const Var> vars) {
    return detail::each(vars, [&](Var var) { return names[var].value(); });
  };
  const auto copy = [&](const Equation& equation) {
    // What has lost an operand served only the chain.
    if (!std::ranges::all_of(equation.inputs, [&](Var var) { return names[var].has_value(); }))
      return;
    rewriter.set_location(equation.location);
    const Vars outputs = rewriter.add_all(equation.op, renamed(equation.inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) names[equation.outputs[i]] = outputs[i];
  };

  for (const Var input : program_.inputs()) names[input] = rewriter.add_input(program_.type(input));
  for (std::size_t i = 0; i < first; ++i) {
    if (!is_later[i]) copy(equations[i]);
  }
  const Vars results = rewriter.call(replacement, renamed(chain.leaves));
  for (std::size_t i = 0; i < results.size(); ++i) {
    names[chain.results[i]] = rewriter.convert(results[i], program_.type(chain.results[i]).dtype);
  }
  for (std::size_t i = 0; i < equations.size(); ++i) {
    if ((is_later[i] || i > first) && !chain.replaced[i]) copy(equations[i]);
  }
  return ir::eliminate_dead_code(std::move(rewriter).finish(renamed(program_.outputs())));
}

ir::Program rewrite_families(const ir::Program& program, TileRunner runner,
                             const FamilyRewrite& rewrite) {
  if (!has_large_value(program)) return program;
  const auto recurse = [&](const ir::Program& nested) {
    return rewrite_families(nested, runner, rewrite);
  };
  ir::Program current = ir::eliminate_dead_code(
      with_patterns_around_barriers(ir::map_nested_programs(program, recurse), runner));
  for (std::size_t declined = 0;;) {
    const WideValues wide(current, runner);
    const std::vector<WideValues::Family> families = wide.families();
    std::optional<ir::Program> next;
    for (; !next && declined < families.size(); declined += next ? 0 : 1) {
      const detail::SiteScope site(
          detail::site_of(current.equations()[families[declined].sinks.back()]));
      next = rewrite(wide, families[declined]);
    }
    if (!next) return current;
    current = *next;
  }
}

}  // namespace weft::lowering
