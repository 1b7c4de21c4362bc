// A sparse derivative takes three steps while it is traced: find the pattern (dependence.h), colour
// it (colouring.h), and read the entries from one product for each colour. A Hessian is the
// Jacobian of the gradient, which custom rules may leave asymmetric.
#include <algorithm>
#include <new>

#include "weft/core/ops/internal.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/wrappers.h"
#include "weft/library/sparse.h"
#include "weft/library/sparse/colouring.h"
#include "weft/library/sparse/constants.h"
#include "weft/library/sparse/dependence.h"
#include "weft/library/sparse/index_array.h"
#include "weft/transforms/control.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::sparse {

using namespace detail;

namespace {

using Types = std::vector<ir::Type>;

/// The seeds and products that are held at a time have at most this many elements for each entry,
/// unless they are small anyway.
constexpr std::int64_t kMaxElementsPerEntry = 8, kFewElements = 1 << 22;

std::int64_t total_size(const Types& types) {
  std::int64_t total = 0;
  for (const ir::Type& type : types) total += type.size();
  return total;
}

bool has_derivative(const ir::Type& type) { return type.dtype != bool_ && !is_integer(type.dtype); }

/// A function, and where it is differentiated.
struct Subject {
  FlatFunction function;
  Arrays primals;
  Types result_types;
};

/// Traces `f`. A default f32 that meets f64 in there is f64 from the start.
Subject subject_of(const FlatFunction& f, Arrays primals) {
  for (const Array& x : primals) {
    if (!is_float(x.dtype())) {
      fail("cannot differentiate with respect to {}, which is not a float", x.type());
    }
  }
  const CallTrace call(current_site().operation, f, types_of(primals), default_flags(primals),
                       CallTrace::Recipes::kDropped);
  for (const std::size_t i : call.widened()) primals[i] = widen_on_request(primals[i]);
  if (!call.widened().empty()) return subject_of(f, std::move(primals));
  const auto function = [traced = with_constants_computed(call.traced())](auto inputs) {
    return eval(traced.program, joined(traced.captured, inputs));
  };
  return {function, each(primals, as_chosen), call.traced().program.output_types()};
}

/// Products with the Jacobian in forward mode, or with its transpose in reverse mode.
struct Product {
  const Subject& subject;
  bool is_reverse;

  Types seed_types() const { return is_reverse ? subject.result_types : types_of(subject.primals); }

  Arrays operator()(std::span<const Array> primals, std::span<const Array> seeds) const {
    if (is_reverse) return LinearMap::derivative(subject.function, primals).second.transpose(seeds);
    return push_forward(subject.function, primals, seeds).second;
  }

  /// From the primals and then the seeds.
  Traced traced() const {
    const auto apply = [this](std::span<const Array> inputs) {
      return (*this)(inputs.first(subject.primals.size()), inputs.subspan(subject.primals.size()));
    };
    const auto [program, captured] =
        trace(current_site().operation, apply, joined(types_of(subject.primals), seed_types()));
    return {essentials_of(program), captured};
  }
};

/// The tangent of a `custom_vjp` can be traced, but not computed.
bool has_only_a_transpose(const ir::Program& linear) {
  return ir::any_op(linear, [](const ir::Op& op) { return op.is(ir::kCustomLinear); });
}

/// Reverse mode refuses some functions, such as an unbounded loop.
bool can_be_traced(const Product& product) {
  try {
    product.traced();
    return true;
  } catch (const Error&) {
    return false;
  }
}

struct Plan {
  Lists pattern;
  Sweeps sweeps;
};

Plan plan_for(const Subject& subject) {
  const Product forward{subject, false}, reverse{subject, true};
  const Traced tangents = forward.traced();
  // Reverse mode would give the derivatives of the real parts alone.
  const bool gives_complex =
      std::ranges::any_of(subject.result_types, is_complex, &ir::Type::dtype);
  Plan plan;
  if (has_only_a_transpose(tangents.program)) {
    if (gives_complex) fail("a function with a custom_vjp must give real numbers");
    plan.pattern = find_dependence(reverse.traced(), std::ssize(subject.result_types)).transposed();
    plan.sweeps = plan_sweeps(plan.pattern, Modes::kReverse);
    return plan;
  }
  plan.pattern = find_dependence(tangents, std::ssize(subject.primals));
  plan.sweeps = plan_sweeps(plan.pattern, gives_complex ? Modes::kForward : Modes::kBoth);
  if (plan.sweeps.reverse.colour_count > 0 && !can_be_traced(reverse)) {
    plan.sweeps = plan_sweeps(plan.pattern, Modes::kForward);
  }
  return plan;
}

/// The products for `count` colours from `first` on, as one vector.
Array products_for(const Product& product, const Array& colours, const Array& first,
                   std::int64_t count, DType dtype) {
  const Array wanted = positions_along(0, 2, count, i32) + first;
  std::vector<Batched> seeds;
  std::int64_t start = 0;
  for (const ir::Type& type : product.seed_types()) {
    const Array own = strict::slice_axis(colours, 0, type.size() == 0 ? 0 : start, type.size());
    const Array ones = strict::convert(own == wanted, type.dtype);
    seeds.push_back({strict::reshape(ones, ir::inserted(type.shape, 0, count)), true});
    start += type.size();
  }
  const auto apply = [&](std::span<const Array> rows) {
    return product(product.subject.primals, rows);
  };
  const Arrays parts = each(run_on_all_rows(apply, seeds, {count, ""}), [&](const Array& part) {
    return strict::convert(strict::reshape(part, {count, part.size() / count}), dtype);
  });
  return ravel(strict::concatenate(parts, 1));
}

/// `values`, with the entries of this sweep filled in. Its products have `width` elements each.
Array with_entries(const Array& values, const Product& product, const Sweep& sweep,
                   std::int64_t width) {
  if (sweep.colour_count == 0) return values;
  const std::int64_t room = std::max(kMaxElementsPerEntry * values.size(), kFewElements);
  const std::int64_t fitting = room / (width + total_size(product.seed_types()));
  const std::int64_t trips = ir::ceil_div(sweep.colour_count, std::max<std::int64_t>(fitting, 1));
  const std::int64_t count = ir::ceil_div(sweep.colour_count, trips);
  const Array colours = index_array(sweep.colours, sweep.colour_count);
  const Array places = index_array(sweep.places, trips * count * width);

  const auto fill = [&](std::span<const Array> state) {
    const Array first = state[0] * count;
    const Array products = products_for(product, colours, first, count, values.dtype());
    const Array own = places - first.astype(places.dtype()) * width;
    const Array entries = take(products, own, {.mode = "clip"});
    return Arrays{where(own >= 0 && own < products.size(), entries, state[1])};
  };
  return trips == 1 ? fill(Arrays{0, values})[0] : fori_flat(0, trips, fill, {values}, {})[0];
}

/// That of the arguments and the results together.
DType common_dtype(const Subject& subject) {
  std::optional<DType> common;
  for (const ir::Type& type : joined(types_of(subject.primals), subject.result_types)) {
    if (has_derivative(type)) common = promote_types(common.value_or(type.dtype), type.dtype);
  }
  return common.value_or(f32);
}

Matrix jacobian_of(const Subject& subject) try {
  const auto [pattern, sweeps] = plan_for(subject);
  const Shape shape{pattern.size(), pattern.width};
  Array values = zeros_of({common_dtype(subject), pattern.items.size()});
  values = with_entries(values, {subject, false}, sweeps.forward, shape[0]);
  values = with_entries(values, {subject, true}, sweeps.reverse, shape[1]);
  return {values, Pattern(index_array(pattern.owners(), shape[0]),
                          index_array(pattern.items, shape[1]), shape)};
} catch (const std::bad_alloc&) {
  throw_out_of_memory();
}

}  // namespace
}  // namespace weft::sparse

namespace weft::detail {

sparse::Matrix sparse_jacobian(const FlatFunction& f, std::span<const Array> primals) {
  return sparse::jacobian_of(sparse::subject_of(f, joined(primals)));
}

sparse::Matrix sparse_hessian(const FlatFunction& f, std::span<const Array> primals) {
  const sparse::Subject loss = sparse::subject_of(f, joined(primals));
  const auto gradient = [&](std::span<const Array> at) {
    return value_and_gradient(loss.function, at).second;
  };
  return sparse::jacobian_of({gradient, loss.primals, types_of(loss.primals)});
}

}  // namespace weft::detail
