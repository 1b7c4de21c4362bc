#include "weft/ir/partition/value.h"

#include <algorithm>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"

namespace weft::ir::partition {
namespace {

using enum Form::Kind;

/// If halos would take more rounds than this, every device gets all that any needs.
constexpr int kMaxHaloRounds = 8;

Dims with_axis_first(int axis, int rank) {
  return inserted(drop(Dims::range(0, rank), {axis}), 0, axis);
}

/// Cuts an axis into blocks, and stacks them along a new first axis, as collectives want.
Var stacked_blocks(DeviceCode& code, Var array, int axis) {
  Shape shape = code.type(array).shape;
  const std::int64_t extent = shape[axis];
  shape[axis] = ceil_div(extent, code.devices());
  const Var even = code.extend(array, axis, 0, shape[axis] * code.devices() - extent);
  return code.transpose(code.reshape(even, inserted(shape, axis, code.devices())),
                        with_axis_first(axis, shape.size() + 1));
}

bool is_a_sum(const Primitive& combiner) { return &combiner == &kAdd || &combiner == &kOr; }

std::string why_combined(const Primitive& combiner, const Type& type) {
  return &combiner == &kOr ? fmt::format("each element of {} is on one device", type)
                           : fmt::format("each device has a partial result of {}", type);
}

}  // namespace

Var joined_blocks(DeviceCode& code, Var stack, int axis, std::int64_t extent) {
  Shape shape = drop(code.type(stack).shape, {0});
  const Var in_place =
      code.transpose(stack, inverse_permutation(with_axis_first(axis, shape.size() + 1)));
  shape[axis] *= code.devices();
  return code.slice_axis(code.reshape(in_place, shape), axis, 0, extent);
}

Var Value::in_form(DeviceCode& code, const Form& form) {
  if (const std::optional<Var> held = find(code, form)) return *held;
  const bool is_idle = form.is(kRows) && std::ranges::all_of(form.rows.needed, &Range::empty);
  if (type_.size() == 0 || is_idle) return code.filled(form.share_of(type_), {});
  if (form.is(kWhole)) return whole(code, form.product);
  if (form.is(kRows)) return rows(code, form);
  const Var all = code.to_partial_dtype(whole(code, ""), *form.combiner);
  const Scalar nothing = identity_of(*form.combiner, code.type(all).dtype);
  const Var is_first = code.add(kEqual, {code.device(), code.number(0)});
  return code.add(kSelect, {is_first, all, code.constant(nothing)});
}

void Value::scatter_early(DeviceCode& code) {
  const auto* partial = find_partial();
  const int axis = common_axis(needs_);
  if (partial && is_a_sum(*partial->first.combiner) && axis != kNotSplit) blocks(code, axis);
}

std::optional<Var> Value::find(DeviceCode& code, const Form& form) const {
  for (const auto& [held, share] : held_) {
    if (held == form) return share;
  }
  for (const auto& [held, share] : held_) {
    if (held.is(kWhole) && form.is(kWhole)) return share;
    if (!held.is(kRows) || form.is(kPartial) || (form.is(kRows) && form.axis != held.axis))
      continue;
    const Rows wanted =
        form.is(kRows) ? form.rows
                       : partition::on_all_devices({0, type_.shape[held.axis]}, code.devices());
    if (const std::optional<std::int64_t> offset = offset_within(wanted, held.rows)) {
      return code.window(share, held.axis, *offset, wanted.count);
    }
  }
  return std::nullopt;
}

const std::pair<Form, Var>* Value::find_partial() const {
  const auto found =
      std::ranges::find_if(held_, [](auto& held) { return held.first.is(kPartial); });
  return found == held_.end() ? nullptr : &*found;
}

std::optional<std::pair<int, Var>> Value::find_blocks(int axis, int devices) const {
  std::optional<std::pair<int, Var>> found;
  for (const auto& [form, share] : held_) {
    const bool are_blocks =
        form.is(kRows) && form.rows == blocks_of(type_.shape[form.axis], devices);
    if (are_blocks && (!found || form.axis == axis)) found = {form.axis, share};
  }
  return found;
}

Var Value::combined(DeviceCode& code, const Primitive& combiner, Var part) const {
  const std::string reason = why_combined(combiner, code.type(part));
  const Var all = &combiner == &kMul
                      ? code.add(kReduceProd({{0}}), {code.collective(kAllGather, part, reason)})
                      : code.collective(is_a_sum(combiner)   ? kPsum
                                        : &combiner == &kMax ? kPmax
                                                             : kPmin,
                                        part, reason);
  return code.from_partial_dtype(all, combiner, type_.dtype);
}

Var Value::whole(DeviceCode& code, const std::string& product) {
  if (const std::optional<Var> held = find(code, Form::whole())) return *held;
  if (const auto* partial = find_partial()) {
    hold(Form::whole(), combined(code, *partial->first.combiner, partial->second));
    return held_.back().second;
  }
  const auto stored = find_blocks(kNotSplit, code.devices());
  detail::invariant(stored.has_value(), "a value is computed in a form that serves its users");
  return on_all_devices(code, stored->first, {0, type_.shape[stored->first]}, product);
}

Var Value::on_all_devices(DeviceCode& code, int axis, Range range, const std::string& product) {
  Var block = blocks(code, axis);
  const Rows stored = blocks_of(type_.shape[axis], code.devices());
  if (2 * range.size() <= stored.count * code.devices()) {
    Source own{code.to_partial_dtype(block, kOr), stored.needed, stored.starts};
    for (int device = 0; device < code.devices(); ++device) {
      own.fills[device] = intersection(range, stored.needed[device]) - range.first;
      own.starts[device] = range.first - stored.starts[device];
    }
    Type part = code.type(own.array);
    part.shape[axis] = range.size();
    const Var bits = code.keep_only(code.assemble(part, axis, {own}), axis, own.fills, {});
    const std::string reason = fmt::format("all devices need {}:{} along axis {} of {}",
                                           range.first, range.end, axis, type_);
    return code.from_partial_dtype(code.collective(kPsum, bits, reason), kOr, type_.dtype);
  }
  if (!gathered_.contains(product)) {
    // Without a barrier the compiler would merge this gather with the last, and keep its result.
    if (!gathered_.empty()) block = code.add(kBarrier, {block});
    const std::string reason = fmt::format("{} is split along axis {}, and {} needs all of it",
                                           type_, axis, detail::current_site().operation);
    gathered_[product] =
        joined_blocks(code, code.collective(kAllGather, block, reason), axis, type_.shape[axis]);
  }
  return code.slice_axis(gathered_[product], axis, range.first, range.size());
}

Var Value::blocks(DeviceCode& code, int axis) {
  const auto stored = find_blocks(axis, code.devices());
  if (stored && stored->first == axis) return stored->second;
  Var block = 0;
  if (stored) {
    const std::string reason =
        fmt::format("{} is split along axis {}, and {} needs it along axis {}", type_,
                    stored->first, detail::current_site().operation, axis);
    const Var sent = stacked_blocks(code, stored->second, axis);
    block = joined_blocks(code, code.collective(kAllToAll, sent, reason), stored->first,
                          type_.shape[stored->first]);
  } else {
    const auto& [form, part] = *find_partial();
    block = code.collective(kPsumScatter, stacked_blocks(code, part, axis),
                            why_combined(*form.combiner, type_) + ", and needs only its own block");
    block = code.from_partial_dtype(block, *form.combiner, type_.dtype);
  }
  hold(Form::blocks(type_, axis, code.devices()), block);
  return block;
}

Var Value::rows(DeviceCode& code, const Form& form) {
  const int axis = form.axis;
  const auto stored = find_blocks(axis, code.devices());
  const bool stays_split = stored && (stored->first == axis || !form.rows.are_alike());
  // An axis of one row is all on the first device, so there is nothing to trade with the others.
  const bool is_on_one_device = stored && stored->first != axis && type_.shape[stored->first] == 1;
  if (!stays_split || is_on_one_device || find(code, Form::whole())) {
    return code.window(whole(code, form.product), axis, form.rows);
  }

  std::vector<const Rows*> windows;
  Range all_needed;
  for (const Form& need : needs_) {
    if (!need.is(kRows) || need.axis != axis || need.rows.are_alike()) continue;
    windows.push_back(&need.rows);
    for (const Range needed : need.rows.needed) all_needed = hull(all_needed, needed);
  }
  if (form.rows.are_alike()) {
    all_needed = form.rows.needed[0];
  } else if (Halos& halos = halos_.try_emplace(axis, type_, axis, windows).first->second;
             halos.round_count() <= kMaxHaloRounds) {
    return halos.window(code, blocks(code, axis), form.rows);
  }
  return code.window(on_all_devices(code, axis, all_needed, form.product), axis, form.rows,
                     all_needed.first);
}

}  // namespace weft::ir::partition
