#include "weft/transforms/check_collective.h"

#include <algorithm>
#include <set>

#include "weft/core/ops/internal.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/passes.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/checking/comparison.h"
#include "weft/transforms/checking/samples.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/staging/complex_parts.h"

namespace weft::detail {
namespace {

using Signs = Samples::Signs;
using Types = std::vector<ir::Type>;

/// Up to 128 participants, each holds the extreme of each element in some sample.
constexpr std::int64_t kMaxRowsWithExtremes = 128 * 128;

bool has_floats(const Types& types) {
  return std::ranges::any_of(types, is_float, &ir::Type::dtype);
}

/// Whether a contribution may leave no trace in the op's result.
bool chooses(const ir::Op& op) {
  const ir::Primitive* combiner =
      op.primitive()->combiner ? op.primitive()->combiner : &op.primitive();
  return combiner == &ir::kMax || combiner == &ir::kMin || combiner == &ir::kOr ||
         combiner == &ir::kAnd || op.is(ir::kArgsort);
}

bool is_unbounded_loop(const ir::Op& op) {
  return op.is(ir::kWhile) && op.as<ir::While>().max_steps < 0;
}

/// The check at one number of participants.
class Check {
 public:
  Check(const CollectivePair& pair, const Types& block, const CheckCollectiveOptions& options,
        std::int64_t size)
      : pair_(pair),
        block_(block),
        options_(options),
        axis_{size, options.axis_name},
        scope_(axis_.name, size),
        mine_(traced(pair.mine, block, "the function")),
        reference_(traced(pair.reference, block, "the reference")),
        results_{"the result", pair.result_paths()},
        reference_chooses_(ir::any_op(reference_.program, chooses) ||
                           std::ranges::count(block, bool_, &ir::Type::dtype) > 0),
        samples_(size) {}

  void run() {
    compare_types();
    compare_values();
    const auto has_ties = [&](const ir::Type& type) { return !samples_.has_enough_values(type); };
    if (options_.gradient && has_floats(block_) && has_floats(mine_.program.output_types()) &&
        !(reference_chooses_ && std::ranges::any_of(block_, has_ties))) {
      compare_derivatives();
    }
  }

 private:
  std::string with_count() const {
    return "with " + std::to_string(axis_.size) +
           (axis_.size == 1 ? " participant" : " participants");
  }

  Traced traced(const FlatFunction& f, const Types& types, const char* name) const {
    try {
      Traced function = trace("check_collective", f, types);
      function.program = ir::eliminate_dead_code(function.program);
      return function;
    } catch (const Error& error) {
      fail("{}, {} fails: {}", with_count(), name, error.what());
    }
  }

  void compare_types() const {
    const Types actual = mine_.program.output_types(), expected = reference_.program.output_types();
    if (actual.size() != expected.size()) {
      fail("{}, the result has {} arrays, but the reference gives {}", with_count(), actual.size(),
           expected.size());
    }
    if (actual.empty()) fail("the functions return no array, so there is nothing to compare");
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (actual[i] == expected[i]) continue;
      fail("{}, {} is {}, but the reference gives {}", with_count(), results_.of_leaf(i), actual[i],
           expected[i]);
    }
  }

  void compare_values() {
    const std::int64_t shifts =
        reference_chooses_ ? std::min(axis_.size, ir::ceil_div(kMaxRowsWithExtremes, axis_.size))
                           : 0;
    Comparison comparison(
        {mine_, reference_, axis_, {"its block", pair_.block_paths}, results_, options_.rtol},
        3 + 2 * shifts);
    for (const Signs signs : {Signs::kPositive, Signs::kMixed, Signs::kNegative}) {
      comparison.check(samples_.with_signs(block_, signs));
    }
    for (std::int64_t shift = 0; shift < shifts; ++shift) {
      for (const auto extreme : {Samples::Extreme::kGreatest, Samples::Extreme::kLeast}) {
        comparison.check(samples_.with_extremes(block_, extreme, shift * axis_.size / shifts));
      }
    }
  }

  /// The function from the block and a cotangent to the gradient or, in forward mode, from the
  /// block and a tangent to the result's tangent.
  Traced derivative(const Traced& function, const Types& seeds, bool is_forward,
                    const char* name) const {
    const FlatFunction f = [&](std::span<const Array> block) {
      return eval(function.program, joined(function.captured, block));
    };
    const auto differentiated = [&](std::span<const Array> inputs) {
      const auto block = inputs.first(block_.size()), seed = inputs.last(seeds.size());
      return is_forward ? push_forward(f, block, seed).second
                        : LinearMap::derivative(f, block).second.transpose(seed);
    };
    return traced(differentiated, joined(block_, seeds), name);
  }

  void compare_derivatives() {
    // Reverse mode cannot go through such a loop.
    const bool is_forward = ir::any_op(mine_.program, is_unbounded_loop) ||
                            ir::any_op(reference_.program, is_unbounded_loop);
    const Types seeds = is_forward ? block_ : mine_.program.output_types();
    const Traced mine = derivative(mine_, seeds, is_forward, "the gradient of the function");
    const Traced reference =
        derivative(reference_, seeds, is_forward, "the gradient of the reference");
    const TreeName inputs = is_forward ? TreeName{"its tangent", pair_.block_paths}
                                       : TreeName{"its cotangent", results_.paths};
    const TreeName results = is_forward ? TreeName{"the gradient in forward mode", results_.paths}
                                        : TreeName{"the gradient", pair_.block_paths};
    Comparison comparison(
        {mine, reference, axis_, inputs, results, options_.rtol, /*ignores_noise=*/true}, 1);
    comparison.check(
        joined(samples_.without_ties(block_), samples_.with_signs(seeds, Signs::kPositive)));
  }

  const CollectivePair& pair_;
  const Types& block_;
  const CheckCollectiveOptions& options_;
  BatchAxis axis_;
  AxisScope scope_;
  Traced mine_, reference_;
  TreeName results_;
  bool reference_chooses_;
  Samples samples_;
};

/// The path `w` of a complex leaf stands for `w.real` and `w.imag`.
std::vector<std::string> paths_of_parts(const std::vector<std::string>& paths,
                                        const Mask& is_complex) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (is_complex[i]) {
      const std::string stem = paths[i].empty() ? "" : paths[i] + ".";
      parts.insert(parts.end(), {stem + "real", stem + "imag"});
    } else {
      parts.push_back(paths[i]);
    }
  }
  return parts;
}

}  // namespace

void check_collective_flat(const CollectivePair& pair, std::span<const Array> block,
                           const CheckCollectiveOptions& options) {
  if (!is_eager()) fail("cannot run under a transformation, since it needs values to compare");
  if (options.axis_name.empty()) fail("axis_name is empty: give the name that the collectives use");
  if (options.rtol && !(*options.rtol >= 0))
    fail("rtol is {}, and must be 0 or more", *options.rtol);
  const std::set<int> sizes(options.sizes.begin(), options.sizes.end());
  if (sizes.empty()) fail("sizes is empty: give the numbers of participants to try");
  if (*sizes.begin() < 1) fail("sizes has {}, and each must be at least 1", *sizes.begin());
  const Types types = each(block, [](const Array& x) { return x.type(current_site().location); });
  const Mask is_complex = complex_flags(types);
  Mask gives_complex;
  const auto mine = [&](std::span<const Array> leaves) {
    Arrays results = pair.mine(leaves);
    gives_complex = complex_flags(types_of(results));
    return results;
  };
  const CollectivePair of_parts{on_parts(mine, is_complex), on_parts(pair.reference, is_complex),
                                paths_of_parts(pair.block_paths, is_complex),
                                [&] { return paths_of_parts(pair.result_paths(), gives_complex); }};
  for (const int size : sizes) Check(of_parts, types_of_parts(types), options, size).run();
}

}  // namespace weft::detail
