#include "weft/transforms/staging/branches.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/core/trace/replay.h"
#include "weft/transforms/staging/closed_op.h"
#include "weft/transforms/staging/default_arguments.h"
#include "weft/transforms/staging/loop_state.h"

namespace weft::detail {
namespace {

struct Branch {
  Traced traced;
  /// Ended tracers, good for their types.
  Arrays returned;
  /// The recipes of its default results, if it has any.
  std::optional<Detached> detached;
};

/// A branch captures its default operands, which so keep their recipes, and takes the others.
Branch trace_branch(const FlatFunction& f, std::span<const Array> operands) {
  const Mask is_passed = inverted(default_flags(operands));
  Arrays returned;
  std::optional<Detached> detached;
  const auto marked = [&](std::span<const Array> inputs) {
    Arrays arguments = joined(operands);
    auto next = inputs.begin();
    for (const std::int64_t i : flagged_positions(is_passed)) {
      arguments[i] = with_weakness(*next++, operands[i].is_weak());
    }
    returned = f(arguments);
    if (std::ranges::any_of(returned, is_default)) detached = Detached(returned, {});
    return returned;
  };
  Traced traced = trace(current_site().operation, marked, types_of(flagged(operands, is_passed)));
  return {std::move(traced), std::move(returned), std::move(detached)};
}

/// What the branches have in common for each result. Throws unless they all fit that.
std::vector<Promotion> common_results(const std::vector<Branch>& branches) {
  const Arrays& first = branches[0].returned;
  std::vector<Promotion> common(first.size());
  for (std::size_t i = 0; i < first.size(); ++i) {
    for (const Branch& branch : branches) common[i].add(branch.returned[i]);
    const ir::Type type{common[i].dtype(), first[i].shape()};
    if (std::ranges::all_of(branches, [&](const Branch& b) { return fits(b.returned[i], type); }))
      continue;
    const auto other = std::ranges::find_if(
        branches, [&](const Branch& b) { return b.returned[i].type() != first[i].type(); });
    fail("the branches give different types{}: {} and {}. Make them agree in dtype and shape",
         which_leaf(i, first.size()), first[i].type(), other->returned[i].type());
  }
  return common;
}

bool gives_default(const Promotion& common) {
  return is_single(common.dtype()) && common.is_default();
}

/// Whether converting the result takes its recipe or makes one, for which its trace must be
/// running.
bool converts_by_recipe(const Array& returned, const Promotion& common) {
  return is_default(returned) ? common.dtype() != returned.dtype() : gives_default(common);
}

Arrays converted(Arrays results, const std::vector<Promotion>& common) {
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = common[i].convert(results[i]);
  return results;
}

/// Makes the branch of `f` give the common dtypes.
void convert_branch(Branch& branch, const FlatFunction& f, std::span<const Array> operands,
                    const std::vector<Promotion>& common) {
  if (!std::ranges::equal(branch.returned, common, std::not_fn(converts_by_recipe))) {
    branch =
        trace_branch([&](std::span<const Array> x) { return converted(f(x), common); }, operands);
  }
  const auto has_dtype = [](const Array& y, const Promotion& wanted) {
    return y.dtype() == wanted.dtype();
  };
  if (std::ranges::equal(branch.returned, common, has_dtype)) return;
  const ir::Program program = branch.traced.program;
  const auto convert = [&](std::span<const Array> inputs) {
    return converted(weak_where(eval(program, inputs), weakness_of(branch.returned)), common);
  };
  branch.traced.program = trace(current_site().operation, convert, program.input_types()).program;
}

/// The f64 values of the default results are those of the same branch in f64.
void attach_recipes(Arrays& results, const Array& index, const std::vector<Branch>& branches) {
  struct WideBranch {
    Detached::Function function;
    Mask has_recipe;
    std::size_t first_constant, constant_count;
  };
  const Mask defaults = default_flags(results);
  std::vector<WideBranch> wide;
  Ingredients operands({&index, 1});
  for (const Branch& branch : branches) {
    const std::optional<Detached>& detached = branch.detached;
    if (!detached || !detached->sources().empty() ||
        either(defaults, detached->has_recipe()) != detached->has_recipe()) {
      return;
    }
    wide.push_back({detached->function(), detached->has_recipe(), operands.size(),
                    detached->constants().size()});
    operands.add(detached->constants());
  }
  std::move(operands).make(results, defaults, [wide, defaults](std::span<const Array> values) {
    const auto flatten = [&](const WideBranch& branch) -> FlatFunction {
      return [&](std::span<const Array> /*none*/) {
        const Arrays all =
            branch.function(values.subspan(branch.first_constant, branch.constant_count), {});
        return flagged(spread(all, branch.has_recipe), defaults);
      };
    };
    return traced_cond(values[0], each(wide, flatten), {});
  });
}

}  // namespace

Arrays traced_cond(const Array& index, std::span<const FlatFunction> branches,
                   std::span<const Array> operands) {
  std::vector<Branch> traced =
      each(branches, [&](const FlatFunction& f) { return trace_branch(f, operands); });
  const std::vector<Promotion> common = common_results(traced);
  for (std::size_t i = 0; i < traced.size(); ++i)
    convert_branch(traced[i], branches[i], operands, common);

  const ClosedOp op =
      closed_cond(index, each(traced, [](const Branch& branch) { return branch.traced; }));
  Arrays results = default_where(op(flagged(operands, inverted(default_flags(operands)))),
                                 each(common, gives_default));
  if (std::ranges::any_of(results, is_default)) attach_recipes(results, index, traced);
  return weak_where(results, each(common, std::mem_fn(&Promotion::is_weak)));
}

}  // namespace weft::detail
