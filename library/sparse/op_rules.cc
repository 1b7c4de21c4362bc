#include "weft/library/sparse/op_rules.h"

#include <algorithm>
#include <array>
#include <limits>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/analysis/labels.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/eval/walk.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/taps.h"
#include "weft/library/sparse/constants.h"

namespace weft::sparse {
namespace {

using Views = llvm::SmallVector<ir::View, 4>;

/// One equation, with the facts of its operands.
struct Step {
  const ir::Equation& equation;
  const ir::Program& program;
  Values& operands;
  IndexSets& sets;

  const ir::Op& op() const { return equation.op; }
  const ir::Type& type(std::size_t i) const { return program.type(equation.inputs[i]); }
  const ir::Type& result_type(std::size_t i = 0) const { return program.type(equation.outputs[i]); }
  Sets& sets_of(std::size_t i) const { return operands[i]->sets; }

  bool are_known(std::size_t first) const {
    return std::all_of(operands.begin() + first, operands.end(),
                       [](const Value& x) { return x->bytes.has_value(); });
  }
  /// Appends the elements of the operands from `first` on, which must be known.
  void add_views(Views& views, std::size_t first) const {
    for (std::size_t i = first; i < operands.size(); ++i) {
      views.push_back({type(i), operands[i]->bytes->data()});
    }
  }
};

Values evaluated(const Step& step) {
  Views operands, results;
  step.add_views(operands, 0);
  llvm::SmallVector<Words, 1> bytes(step.equation.outputs.size());
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = room_for(step.result_type(i));
    results.push_back({step.result_type(i), bytes[i].data()});
  }
  ir::evaluate(step.op(), operands, results);
  Values values;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    values.push_back(known(step.result_type(i), std::move(bytes[i])));
  }
  return values;
}

// Joining along axes.

/// Joins each element of a box of `source` into one of `target`. `strides` has those of both.
void join_strided(IndexSets& sets, const Shape& box, Set* target, const Set* source,
                  const std::array<Dims, 2>& strides) {
  for (ir::RowWalk row(box, strides); !row.done(); row.advance()) {
    for (std::int64_t i = 0; i < row.length(); ++i) {
      Set& total = target[row.offset(0) + i * row.stride(0)];
      total = sets.join(total, source[row.offset(1) + i * row.stride(1)]);
    }
  }
}

/// An array's sets, and some of its axes.
struct Along {
  Sets& sets;
  const Shape& shape;
  Dims axes;
};

/// Joins into each element of `target` all of `source` that have its place along those axes.
void join_along(IndexSets& sets, const Along& target, const Along& source) {
  const Shape kept = ir::pick(source.shape, source.axes);
  const Dims kept_strides = ir::strides_of(kept);
  const auto strides_for = [&](const Along& array) {
    Dims strides = Dims::filled(array.shape.size(), 0);
    for (int i = 0; i < kept.size(); ++i) strides[array.axes[i]] = kept_strides[i];
    return strides;
  };
  Sets totals(ir::product(kept), kZero);
  join_strided(sets, source.shape, totals.data(), source.sets.data(),
               {strides_for(source), ir::strides_of(source.shape)});
  join_strided(sets, target.shape, target.sets.data(), totals.data(),
               {ir::strides_of(target.shape), strides_for(target)});
}

Dims axes_except(const ir::Type& type, const Dims& axes) {
  return ir::drop(Dims::range(0, type.rank()), axes);
}

/// The rule for any op: elements mix, except along the labels that pass through.
Values by_labels(const Step& step) {
  const ir::OpLabels labels = ir::label_axes(step.op(), step.program.types(step.equation.inputs));
  Values results;
  for (std::size_t r = 0; r < labels.results.size(); ++r) {
    results.push_back(filled(step.result_type(r), kFixed));
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      if (!step.operands[i]->is_from_seeds) continue;
      Along target{results[r]->sets, step.result_type(r).shape, {}};
      Along source{step.sets_of(i), step.type(i).shape, {}};
      for (int axis = 0; axis < source.shape.size(); ++axis) {
        const std::int64_t number = labels.operands[i][axis];
        const int other = ir::position(labels.results[r], number);
        if (number == ir::kNoLabel || other < 0) continue;
        const ir::Label& label = labels.labels[number];
        if (label.role != ir::Role::kPasses || label.units != source.shape[axis] ||
            label.units != target.shape[other]) {
          continue;
        }
        source.axes.push_back(axis);
        target.axes.push_back(other);
      }
      join_along(step.sets, target, source);
    }
  }
  return results;
}

// Elementwise.

/// The sets of an operand, by the positions of the result.
class Broadcast {
 public:
  Broadcast(const Step& step, std::size_t i) : first_(step.sets_of(i).data()) {
    const ir::Type &type = step.type(i), &result = step.result_type();
    if (type.size() == 1) stride_ = 0;
    if (type.size() == 1 || type.size() == result.size()) return;
    copy_.resize(result.size(), kZero);
    join_strided(step.sets, result.shape, copy_.data(), first_,
                 {ir::strides_of(result.shape), ir::broadcast_strides(type.shape, result.rank())});
    first_ = copy_.data();
  }
  Broadcast(const Broadcast&) = delete;
  Broadcast& operator=(const Broadcast&) = delete;

  Set operator[](std::size_t position) const { return first_[position * stride_]; }

 private:
  const Set* first_;
  std::size_t stride_ = 1;
  Sets copy_;
};

template <class F>
Value for_each_position(const Step& step, const F& set_at) {
  Value result = filled(step.result_type(), kZero);
  for (std::size_t k = 0; k < result->sets.size(); ++k) result->sets[k] = set_at(k);
  return result;
}

Value select(const Step& step) {
  const Broadcast predicate(step, 0), on_true(step, 1), on_false(step, 2);
  const bool is_known = step.operands[0]->bytes.has_value();
  return for_each_position(step, [&](std::size_t k) {
    if (predicate[k] == kZero) return on_false[k];
    return is_known ? on_true[k] : step.sets.join(on_true[k], on_false[k]);
  });
}

Value product(const Step& step) {
  const Broadcast a(step, 0), b(step, 1);
  return for_each_position(step, [&](std::size_t k) { return step.sets.product(a[k], b[k]); });
}

Value quotient(const Step& step) {
  const Broadcast a(step, 0), b(step, 1);
  return for_each_position(
      step, [&](std::size_t k) { return a[k] == kZero ? kZero : step.sets.join(a[k], b[k]); });
}

bool keeps_zeros(const Step& step) {
  const ir::Op& op = step.op();
  // A product with zero may really be NaN, which must not decide anything.
  if (op.is(ir::kConvert)) return is_inexact(step.result_type().dtype);
  return op.is(ir::kAdd) || op.is(ir::kSub) || op.is(ir::kNeg) || op.is(ir::kStopGradient) ||
         op.is(ir::kToComplex) || op.is(ir::kReal) || op.is(ir::kImag);
}

Value elementwise(const Step& step) {
  const ir::Op& op = step.op();
  if (op.is(ir::kSelect)) return select(step);
  if (op.is(ir::kMul) || op.is(ir::kAnd)) return product(step);
  if (op.is(ir::kDiv) && is_inexact(step.result_type().dtype)) return quotient(step);
  Value result = filled(step.result_type(), keeps_zeros(step) ? kZero : kFixed);
  for (std::size_t i = 0; i < step.operands.size(); ++i) {
    const Broadcast operand(step, i);
    for (std::size_t k = 0; k < result->sets.size(); ++k) {
      result->sets[k] = step.sets.join(result->sets[k], operand[k]);
    }
  }
  return result;
}

// Shapes and sums.

/// The op moves the sets as it would move integers.
Value moved(const Step& step) {
  llvm::SmallVector<ir::Type, 2> types;
  for (std::size_t i = 0; i < step.operands.size(); ++i) types.push_back({i32, step.type(i).shape});
  Views operands;
  for (std::size_t i = 0; i < types.size(); ++i) {
    operands.push_back({types[i], step.sets_of(i).data()});
  }
  const ir::Type type{i32, step.result_type().shape};
  Value result = filled(type, kZero);
  ir::evaluate(step.op(), operands, Views{{type, result->sets.data()}});
  return result;
}

Value sum(const Step& step) {
  const ir::Type& type = step.result_type();
  Value result = filled(type, kZero);
  join_along(step.sets, {result->sets, type.shape, Dims::range(0, type.rank())},
             {step.sets_of(0), step.type(0).shape,
              axes_except(step.type(0), step.op().as<ir::Reduce>().axes)});
  return result;
}

Value running_sum(const Step& step) {
  const auto [axis, reverse] = step.op().as<ir::Cumulative>();
  const Shape& shape = step.type(0).shape;
  const std::int64_t stride = ir::strides_of(shape)[axis], size = step.type(0).size();
  Value result = std::make_shared<Facts>(Facts{step.sets_of(0)});
  // Reversing every axis reverses this one, and keeps the rows apart.
  const auto at = [&, flips = reverse](std::int64_t k) -> Set& {
    return result->sets[flips ? size - 1 - k : k];
  };
  for (std::int64_t k = 0; k < size; ++k) {
    if (k / stride % shape[axis] > 0) at(k) = step.sets.join(at(k - stride), at(k));
  }
  return result;
}

// Products.

Dims positions_in(const Dims& labels, const Dims& wanted) {
  return detail::each(wanted, [&](std::int64_t label) { return ir::position(labels, label); });
}

/// The sets of an array whose axes have these labels, with the axes in another order.
Sets arranged(const Sets& sets, const Shape& shape, const Dims& labels, const Dims& order) {
  const Dims axes = positions_in(labels, order);
  const Shape box = ir::pick(shape, axes);
  Sets result(sets.size());
  if (sets.empty()) return result;
  ir::copy_strided(i32, box, {const_cast<Set*>(sets.data()), ir::pick(ir::strides_of(shape), axes)},
                   {result.data(), ir::strides_of(box)});
  return result;
}

/// The labels that `other` has too, or else those that it lacks.
Dims labels_in(const Dims& labels, const Dims& other, bool has = true) {
  Dims kept;
  for (const std::int64_t label : labels) {
    if (ir::contains(other, label) == has) kept.push_back(label);
  }
  return kept;
}

/// The product of operand `i` and weights, of which the zeros drop their terms.
Sets weighted_sums(const Step& step, int i, const Dims& own, const Dims& other, const Dims& all) {
  const Shape &own_shape = step.type(i).shape, &other_shape = step.type(1 - i).shape;
  const Dims batch = labels_in(labels_in(own, other), all), summed = labels_in(own, all, false);
  const Dims own_free = labels_in(own, other, false), other_free = labels_in(other, own, false);
  const Sets terms =
      arranged(step.sets_of(i), own_shape, own, ir::join(batch, ir::join(summed, own_free)));
  const Sets weights = arranged(step.sets_of(1 - i), other_shape, other,
                                ir::join(batch, ir::join(other_free, summed)));
  const std::int64_t depth = ir::product(ir::pick(own_shape, positions_in(own, summed)));
  const std::int64_t width = ir::product(ir::pick(own_shape, positions_in(own, own_free)));
  const std::int64_t height = ir::product(ir::pick(other_shape, positions_in(other, other_free)));

  Sets totals(step.result_type().size(), kZero);
  for (std::int64_t w = 0; w < std::ssize(weights); ++w) {
    if (weights[w] == kZero) continue;
    const std::int64_t row = w / depth, term_row = row / height * depth + w % depth;
    for (std::int64_t column = 0; column < width; ++column) {
      Set& total = totals[row * width + column];
      total = step.sets.join(total, terms[term_row * width + column]);
    }
  }
  const Dims order = ir::join(batch, ir::join(other_free, own_free));
  return arranged(totals, ir::pick(step.result_type().shape, positions_in(all, order)), order, all);
}

Value dot(const Step& step) {
  const auto& [lhs, rhs, all] = step.op().as<ir::Dot>();
  const int i = step.operands[1]->is_from_seeds ? 1 : 0;
  if (step.operands[1 - i]->is_from_seeds) return by_labels(step)[0];
  const Dims &own = i == 0 ? lhs : rhs, &other = i == 0 ? rhs : lhs;
  if (std::ranges::count(step.sets_of(1 - i), kZero) > 0) {
    return std::make_shared<Facts>(Facts{weighted_sums(step, i, own, other, all)});
  }
  Value result = filled(step.result_type(), kZero);
  const Dims kept = labels_in(own, all);
  join_along(step.sets, {result->sets, step.result_type().shape, positions_in(all, kept)},
             {step.sets_of(i), step.type(i).shape, positions_in(own, kept)});
  return result;
}

Value convolution(const Step& step) {
  using enum ir::ConvPart;
  const ir::ConvPart part = ir::computed_part(step.op());
  Value result = filled(step.result_type(), kZero);
  const auto arrays = ir::ConvArrays<Set*>::of(part, step.sets_of(0).data(), step.sets_of(1).data(),
                                               result->sets.data());
  const auto add_term = [&](Set& input, Set& weight, Set& output) {
    Set& total = part == kInput ? input : part == kKernel ? weight : output;
    total = step.sets.join(total, step.sets.product(part == kInput ? output : input,
                                                    part == kKernel ? output : weight));
  };
  ir::for_each_product(ir::ConvGeometry(step.op().as<ir::Conv>()), arrays, add_term);
  return result;
}

// Indexing.

/// The windows of `array`, at the known indices from operand `first_index` on.
Sets gathered(const Step& step, Sets& array, const Shape& windows_shape, std::size_t first_index) {
  const ir::Type array_type{i32, step.type(0).shape}, windows_type{i32, windows_shape};
  Views operands{{array_type, array.data()}};
  step.add_views(operands, first_index);
  Sets windows(windows_type.size());
  const ir::Op& op = step.op();
  ir::evaluate(op.is(ir::kGather) ? op : ir::kGather(op.as<ir::Windows>()), operands,
               Views{{windows_type, windows.data()}});
  return windows;
}

/// For indices that are not known, and follow the operand whose elements they move.
void check_indices(const Step& step, std::size_t moved) {
  const auto is_from_arguments = [](const Value& index) { return index->is_from_arguments; };
  if (std::ranges::none_of(std::span(step.operands).subspan(moved + 1), is_from_arguments) ||
      std::ranges::none_of(step.sets_of(moved), has_members)) {
    return;
  }
  const detail::Site& call = detail::current_site();
  const bool has_line = step.equation.location.line() != 0;
  const detail::SiteScope site({call.operation, has_line ? step.equation.location : call.location});
  detail::fail(
      "these indices depend on an argument, so no sparse pattern holds for all inputs. Indices "
      "must be known when tracing: capture them as constants, or use a dense derivative");
}

/// The axes that windows have in full: in the array, and in the windows.
std::pair<Dims, Dims> whole_axes(const Step& step, const ir::Type& windows) {
  const Dims in_array = axes_except(step.type(0), step.op().as<ir::Windows>().axes);
  const int grid_rank = windows.rank() - step.type(0).rank();
  return {in_array, detail::each(in_array, [&](std::int64_t axis) { return grid_rank + axis; })};
}

Value gather(const Step& step) {
  const ir::Type& type = step.result_type();
  if (step.are_known(1)) {
    return std::make_shared<Facts>(Facts{gathered(step, step.sets_of(0), type.shape, 1)});
  }
  Value result = filled(type, kFixed);
  if (!step.operands[0]->is_from_seeds) return result;
  check_indices(step, 0);
  const auto [in_array, in_windows] = whole_axes(step, type);
  join_along(step.sets, {result->sets, type.shape, in_windows},
             {step.sets_of(0), step.type(0).shape, in_array});
  return result;
}

Value scatter(const Step& step, Sets& numbers) {
  const Value& array = step.operands[0];
  Value result = array.use_count() == 1 ? array : std::make_shared<Facts>(Facts{array->sets});
  result->bytes.reset();
  if (!step.are_known(2)) {
    check_indices(step, 1);
    const auto [in_array, in_windows] = whole_axes(step, step.type(1));
    join_along(step.sets, {result->sets, step.type(0).shape, in_array},
               {step.sets_of(1), step.type(1).shape, in_windows});
    return result;
  }
  if (result->sets.size() > std::numeric_limits<Set>::max()) {
    detail::fail("{} is too large to find its pattern", step.type(0));
  }
  while (numbers.size() < result->sets.size()) {
    numbers.push_back(static_cast<Set>(numbers.size() + 1));
  }
  const Sets places = gathered(step, numbers, step.type(1).shape, 2);
  for (std::size_t k = 0; k < places.size(); ++k) {
    if (places[k] == 0) continue;  // The window is dropped.
    Set& element = result->sets[places[k] - 1];
    element = step.sets.join(step.op().is(ir::kScatterSet) ? kZero : element, step.sets_of(1)[k]);
  }
  return result;
}

Values by_rule(const Step& step, Sets& numbers) {
  const ir::Op& op = step.op();
  if (op.family() == ir::Family::kElementwise) return {elementwise(step)};
  if (op.family() == ir::Family::kShape) return {moved(step)};
  if (op.family() == ir::Family::kWindow) return {convolution(step)};
  if (op.family() == ir::Family::kIndex) {
    return {op.is(ir::kGather) ? gather(step) : scatter(step, numbers)};
  }
  if (op.is(ir::kDot)) return {dot(step)};
  if (op.is(ir::kReduceSum)) return {sum(step)};
  if (op.is(ir::kCumSum)) return {running_sum(step)};
  return by_labels(step);
}

}  // namespace

Value known(const ir::Type& type, Words bytes) {
  const ir::Type flags_type{bool_, type.shape};
  llvm::SmallVector<char, 8> flags(type.size());
  ir::convert_elements({type, bytes.data()}, {flags_type, flags.data()});
  static_assert(kZero == 0 && kFixed == 1);
  return std::make_shared<Facts>(Facts{Sets(flags.begin(), flags.end()), std::move(bytes)});
}

Values OpRules::apply(const ir::Equation& equation, const ir::Program& program, Values operands) {
  const ir::Op& op = equation.op;
  if (op.is(ir::kReshape) || op.is(ir::kBarrier) || op.is(ir::kReshard)) return operands;
  const Step step{equation, program, operands, sets_};
  if (step.are_known(0) && is_exact(equation, program)) return evaluated(step);
  Values results = by_rule(step, numbers_);
  for (const Value& result : results) {
    for (const Value& operand : operands) result->add_origins(*operand);
  }
  return results;
}

}  // namespace weft::sparse
