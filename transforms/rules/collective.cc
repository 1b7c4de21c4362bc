// Rules for collectives. Under a `vmap` that binds one of its axes, a collective becomes ordinary
// operations on the batch axis, and a collective over the axes that are left.

#include <algorithm>
#include <string>
#include <utility>

#include "weft/base/fail.h"
#include "weft/core/ops/ops.h"
#include "weft/ir/analysis/verify.h"
#include "weft/ir/dims.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

using CollectivePrimitive = ir::PrimitiveWith<ir::Collective>;

/// The participants that hold the extreme value share its derivative equally.
std::vector<Dual> jvp_extreme(const ir::Op& op, std::span<const Dual> operands) {
  const auto& [x, dx] = operands[0];
  const Array y = bind_one(op, {x});
  const ir::Op psum = ir::kPsum(op.as<ir::Collective>());
  const Array is_extreme = x == y;
  const Array ties = bind_one(psum, {is_extreme.astype(accumulator_dtype(x.dtype()))});
  const Array total = bind_one(psum, {in_accumulator(where(is_extreme, dx, 0))});
  return {{y, strict::convert(total / ties, x.dtype())}};
}

TransposeRule transposes_to(const CollectivePrimitive& other) {
  return [&other](const ir::Op& op, std::span<const Array> cotangents,
                  std::span<const LinearOperand> /*operands*/) {
    return bind_all(other(op.as<ir::Collective>()), cotangents);
  };
}

Arrays transpose_ppermute(const ir::Op& op, std::span<const Array> cotangents,
                          std::span<const LinearOperand> /*operands*/) {
  ir::Collective backwards = op.as<ir::Collective>();
  for (Dims& pair : backwards.groups) std::swap(pair[0], pair[1]);
  return bind_all(ir::kPpermute(std::move(backwards)), cotangents);
}

/// Row `positions[i]` of `x` for each i. Nothing is bound if they are in order.
Array rows_at(const Array& x, const std::vector<std::int64_t>& positions) {
  const bool in_order = positions == flagged_positions(Mask(x.shape()[0], true));
  return in_order ? x : x[array(positions)];
}

/// The participants of a collective, of whose axes one is the batch's.
class Participants {
 public:
  Participants(const ir::Op& op, const BatchAxis& axis)
      : groups_(op.as<ir::Collective>().groups), rows_(axis.size) {
    const auto& params = op.as<ir::Collective>();
    const auto own = std::ranges::find(params.axes, axis.name);
    outer_ = over({params.axes.begin(), own});
    inner_ = over({own + 1, params.axes.end()});
    // The op may come from a program that was recorded under axes of other sizes.
    ir::expect_participants(op, count());
  }

  std::int64_t count() const { return outer_.size * rows_ * inner_.size; }

  /// A collective over the axes that are not the batch's.
  Array across_others(const ir::Op& op, const Array& x) const {
    const ir::Collective others{joined(outer_.axes, inner_.axes), {}, outer_.size * inner_.size};
    return others.axes.empty() ? x : bind_one(op.with(others), {x});
  }

  /// The participant's number for each row of the batch.
  Array numbers() const {
    Array numbers = bind_one(ir::kIota({i32, {rows_}, 0}), {});
    if (!outer_.axes.empty()) numbers = bind_one(ir::kAxisIndex(outer_), {}) * rows_ + numbers;
    if (!inner_.axes.empty())
      numbers = numbers * inner_.size + bind_one(ir::kAxisIndex(inner_), {});
    return numbers;
  }

  /// A row for each participant, in their order.
  Array everyone(const Batched& x) const {
    const Shape row = row_type(x).shape;
    const Array all = across_others(ir::kAllGather({}), with_batch_axis(x, rows_));
    const Array by_axis = strict::reshape(all, ir::join({outer_.size, inner_.size, rows_}, row));
    return strict::reshape(inner_.size == 1 ? by_axis : strict::move_axis(by_axis, 2, 1),
                           ir::join({count()}, row));
  }

  /// The inverse of `everyone`.
  Batched own_rows(const Array& everyone) const {
    return {outer_.axes.empty() && inner_.axes.empty() ? everyone : everyone[numbers()], true};
  }

  /// Everyone's values as [group, member, ...].
  Array by_group(const Batched& x) const {
    const std::int64_t group_count = groups_.empty() ? 1 : std::ssize(groups_);
    const Shape shape = ir::join({group_count, count() / group_count}, row_type(x).shape);
    return strict::reshape(rows_at(everyone(x), members()), shape);
  }

  /// The inverse of `by_group`.
  Batched from_groups(const Array& results) const {
    const Shape shape = ir::join({count()}, ir::drop(results.shape(), {0, 1}));
    const Dims places = ir::inverse_permutation(members());
    return own_rows(rows_at(strict::reshape(results, shape), {places.begin(), places.end()}));
  }

  /// Gives every member its group's row of `results`.
  Batched to_members(const Array& results) const {
    std::vector<std::int64_t> group_of(count());
    for (std::int64_t group = 0; group < std::ssize(groups_); ++group) {
      for (const std::int64_t member : groups_[group]) group_of[member] = group;
    }
    return own_rows(rows_at(results, group_of));
  }

 private:
  static ir::Collective over(std::vector<std::string> names) {
    std::int64_t size = 1;
    for (const std::string& name : names) {
      const std::optional<std::int64_t> found = find_axis(name);
      if (!found) fail("unknown axis name \"{}\": bind it with pmap or vmap", name);
      size *= *found;
    }
    return {std::move(names), {}, size};
  }

  /// All participants, group after group.
  std::vector<std::int64_t> members() const {
    if (groups_.empty()) return flagged_positions(Mask(count(), true));
    std::vector<std::int64_t> all;
    for (const Dims& group : groups_) all.insert(all.end(), group.begin(), group.end());
    return all;
  }

  std::vector<Dims> groups_;
  std::int64_t rows_;
  /// The axes that are named before the batch's, and after it.
  ir::Collective outer_, inner_;
};

/// Computes a collective whose participants include the rows of the batch.
using Resolve = std::function<Batched(const ir::Op&, const Batched& x, const Participants&)>;

Resolve reduce_with(const ir::PrimitiveWith<ir::Reduce>& reduction) {
  return [&reduction](const ir::Op& op, const Batched& x, const Participants& all) -> Batched {
    if (op.as<ir::Collective>().groups.empty()) {
      // The batch's sum is only a part of the whole, so it must not be rounded to a half.
      const Array terms = op.is(ir::kPsum) ? in_accumulator(x.value) : x.value;
      const Array whole = all.across_others(op, bind_one(reduction({{0}}), {terms}));
      return {strict::convert(whole, x.value.dtype()), false};
    }
    return all.to_members(bind_one(reduction({{1}}), {all.by_group(x)}));
  };
}

Batched resolve_all_gather(const ir::Op& op, const Batched& x, const Participants& all) {
  if (op.as<ir::Collective>().groups.empty()) return {all.everyone(x), false};
  return all.to_members(all.by_group(x));
}

Batched resolve_psum_scatter(const ir::Op& /*op*/, const Batched& x, const Participants& all) {
  return all.from_groups(bind_one(ir::kReduceSum({{1}}), {all.by_group(x)}));
}

Batched resolve_all_to_all(const ir::Op& /*op*/, const Batched& x, const Participants& all) {
  return all.from_groups(strict::move_axis(all.by_group(x), 2, 1));
}

Batched resolve_ppermute(const ir::Op& op, const Batched& x, const Participants& all) {
  const std::vector<Dims>& pairs = op.as<ir::Collective>().groups;
  // Those who are sent nothing read an extra row of zeros.
  std::vector<std::int64_t> sources(all.count(), all.count());
  for (const Dims& pair : pairs) sources[pair[1]] = pair[0];
  Array sent = all.everyone(x);
  if (std::ssize(pairs) < all.count()) {
    sent = concatenate({sent, zeros(ir::inserted(row_type(x).shape, 0, 1), sent.dtype())});
  }
  return all.own_rows(rows_at(sent, sources));
}

/// Whether the operand, and the result, begin with an axis that has a row for each participant.
struct ParticipantAxis {
  bool in_operand = false, in_result = false;
};

BatchRule batch_collective(Resolve resolve, ParticipantAxis leading = {}) {
  return [resolve = std::move(resolve), leading](
             const ir::Op& op, std::span<const Batched> operands, const BatchAxis& axis) {
    const auto& params = op.as<ir::Collective>();
    const Batched x{with_batch_axis(operands[0], axis.size), true};
    if (std::ranges::count(params.axes, axis.name) > 0) {
      return std::vector{resolve(op, x, Participants(op, axis))};
    }
    // The whole batch travels as one array.
    const Array result = bind_one(op, {strict::move_axis(x.value, 0, leading.in_operand ? 1 : 0)});
    return one_mapped(strict::move_axis(result, leading.in_result ? 1 : 0, 0));
  };
}

std::vector<Batched> batch_axis_index(const ir::Op& op, std::span<const Batched> /*operands*/,
                                      const BatchAxis& axis) {
  return one_mapped(Participants(op, axis).numbers());
}

}  // namespace

void add_collective_rules(Rules& rules) {
  rules.jvp.add({
      {ir::kPsum, jvp_linear},
      {ir::kPmax, jvp_extreme},
      {ir::kPmin, jvp_extreme},
      {ir::kAllGather, jvp_linear},
      {ir::kPsumScatter, jvp_linear},
      {ir::kAllToAll, jvp_linear},
      {ir::kPpermute, jvp_linear},
  });
  rules.transpose.add({
      {ir::kPsum, transposes_to(ir::kPsum)},
      {ir::kAllGather, transposes_to(ir::kPsumScatter)},
      {ir::kPsumScatter, transposes_to(ir::kAllGather)},
      {ir::kAllToAll, transposes_to(ir::kAllToAll)},
      {ir::kPpermute, transpose_ppermute},
  });
  rules.batch.add({
      {ir::kPsum, batch_collective(reduce_with(ir::kReduceSum))},
      {ir::kPmax, batch_collective(reduce_with(ir::kReduceMax))},
      {ir::kPmin, batch_collective(reduce_with(ir::kReduceMin))},
      {ir::kAllGather, batch_collective(resolve_all_gather, {.in_result = true})},
      {ir::kPsumScatter, batch_collective(resolve_psum_scatter, {.in_operand = true})},
      {ir::kAllToAll,
       batch_collective(resolve_all_to_all, {.in_operand = true, .in_result = true})},
      {ir::kPpermute, batch_collective(resolve_ppermute)},
      {ir::kAxisIndex, batch_axis_index},
  });
}

}  // namespace weft::detail
