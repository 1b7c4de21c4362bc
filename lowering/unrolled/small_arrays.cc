#include "weft/lowering/unrolled/small_arrays.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/unrolled/choices.h"
#include "weft/lowering/unrolled/kernel.h"
#include "weft/lowering/unrolled/regions.h"
#include "weft/lowering/unrolled/sums_by_row.h"

namespace weft::lowering::unrolled {

struct Sealed {
  /// Holds a `Replacement`.
  ir::Closure code;
};

namespace {

using ir::Equation, ir::Var;

struct Replacement {
  ir::Program replaced;
  std::shared_ptr<const Kernel> kernel;
};

const Replacement& replacement_in(const ir::Op& op) {
  return *static_cast<const Replacement*>(op.as<Sealed>().code.code.get());
}

std::vector<ir::Type> sealed_type(const ir::Op& op, std::span<const ir::Type> /*operands*/) {
  return replacement_in(op).replaced.output_types();
}

const ir::PrimitiveWith<Sealed> kSealed("unrolled", {.family = ir::Family::kHost,
                                                     .type = sealed_type,
                                                     .evaluate = nullptr,
                                                     .is_placeholder = true});

/// Copies a program with some equations in place of others. Each comes as late as it can, and the
/// others keep their order unless it needs them sooner.
class Splicer {
 public:
  explicit Splicer(const ir::Program& program)
      : program_(program), rewriter_(program), waiting_(program.var_count()) {
    rewriter_.copy_as_inputs(program.inputs());
    for (const Equation& equation : program.equations()) assign(equation, &equation);
  }

  /// The equation must outlive this.
  void replace(const Region& region, const Equation& equation) {
    for (const Equation* old : region.own) {
      replaced_.insert(old);
      assign(*old, nullptr);
    }
    assign(equation, &equation);
  }

  ir::Program finish() && {
    for (const Equation& equation : program_.equations()) {
      const bool is_done = !equation.outputs.empty() && !waiting_[equation.outputs[0]];
      if (is_done || replaced_.contains(&equation)) continue;
      for (const Var input : equation.inputs) provide(input);
      add(equation);
    }
    for (const Var output : program_.outputs()) provide(output);
    return std::move(rewriter_).finish_with_old(program_.outputs());
  }

 private:
  void assign(const Equation& equation, const Equation* producer) {
    for (const Var output : equation.outputs) waiting_[output] = producer;
  }

  /// Adds the equation that gives the variable, after those that it waits for.
  void provide(Var wanted) {
    for (ir::Vars pending = {wanted}; !pending.empty();) {
      const Equation* equation = waiting_[pending.back()];
      if (!equation) {
        pending.pop_back();
        continue;
      }
      const auto missing =
          std::ranges::find_if(equation->inputs, [&](Var var) { return waiting_[var]; });
      missing == equation->inputs.end() ? add(*equation) : pending.push_back(*missing);
    }
  }

  void add(const Equation& equation) {
    rewriter_.copy(equation);
    assign(equation, nullptr);
  }

  const ir::Program& program_;
  ir::Rewriter rewriter_;
  /// By variable: the equation that gives it, until that has been added.
  std::vector<const Equation*> waiting_;
  std::set<const Equation*> replaced_;
};

ir::Program unroll_regions(const ir::Program& program, const Setting& setting,
                           std::optional<std::int64_t> constants) {
  const std::vector<Region> regions = find_regions(program, setting.rows, constants);
  std::vector<std::pair<const Region*, Equation>> taken;
  for (const Region& region : regions) {
    std::optional<Kernel> kernel = kernel_if_better(program, region, setting);
    if (!kernel) continue;
    const auto replacement = std::make_shared<const Replacement>(
        ir::extract(program, region.equations, region.inputs, region.outputs),
        std::make_shared<const Kernel>(std::move(*kernel)));
    taken.emplace_back(&region, Equation{kSealed({{"kernel", replacement}}), region.inputs,
                                         region.outputs, region.own.back()->location});
  }
  if (taken.empty()) return program;
  Splicer splicer(program);
  for (const auto& [region, equation] : taken) splicer.replace(*region, equation);
  return ir::eliminate_dead_code(std::move(splicer).finish());
}

std::int64_t count_loops(const ir::Program& program) {
  return std::ranges::count_if(program.equations(), ir::is_loop, &Equation::op);
}

/// A total for each row is more work, which only pays if it lets a loop be unrolled.
ir::Program unroll_batch(const ir::Program& program, const Setting& setting,
                         std::optional<std::int64_t> constants) {
  const ir::Program as_written = unroll_regions(program, setting, constants);
  const std::optional<ir::Program> untied = with_sums_by_row(program, setting.rows);
  if (!untied) return as_written;
  const ir::Program unrolled = unroll_regions(*untied, setting, constants);
  return count_loops(unrolled) < count_loops(as_written) ? unrolled : as_written;
}

ir::Program unroll_all(ir::Program program, const Target& target, bool is_in_loop,
                       std::optional<std::int64_t> constants) {
  for (const std::int64_t rows : batches_worth_trying(program, target, is_in_loop)) {
    program = unroll_batch(program, {target, rows, is_in_loop}, constants);
  }
  const auto nests = [](const Equation& equation) { return !equation.op.programs().empty(); };
  if (std::ranges::none_of(program.equations(), nests)) return program;
  const auto go_inside = [&](ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
    const auto rewrite = [&](const ir::Program& nested) {
      return unroll_all(nested, target, is_in_loop || ir::is_loop(op), constants_of(op));
    };
    return rewriter.add_all(ir::map_programs(op, rewrite), inputs);
  };
  return ir::replace_own_equations(program, go_inside);
}

}  // namespace

ir::Program unroll_small_arrays(const ir::Program& program, const Target& target) {
  return target.is_gpu() ? program
                         : unroll_all(program, target, /*is_in_loop=*/false, std::nullopt);
}

std::shared_ptr<const Kernel> kernel_of(const ir::Op& op) {
  return op.is(kSealed) ? replacement_in(op).kernel : nullptr;
}

ir::Program with_kernels_as_calls(const ir::Program& program) {
  return ir::replace_equations(program,
                               [](ir::Rewriter& rewriter, const ir::Op& op,
                                  const ir::Vars& inputs) -> std::optional<ir::Vars> {
                                 if (!op.is(kSealed)) return std::nullopt;
                                 return rewriter.add_all(
                                     ir::Op(ir::kCall).with_programs({replacement_in(op).replaced}),
                                     inputs);
                               });
}

}  // namespace weft::lowering::unrolled
