#include "weft/transforms/collectives.h"

#include <algorithm>
#include <complex>
#include <optional>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/uniform.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/staging/step_through.h"

namespace weft {
namespace detail {
namespace {

[[noreturn]] void fail_unbound(const std::string& name) {
  std::string bound;
  for (const NamedAxis& axis : bound_axes()) {
    if (axis.name.empty()) continue;
    bound += (bound.empty() ? " (the names bound here are \"" : ", \"") + axis.name + '"';
  }
  fail("unknown axis name \"{}\"{}: call this under pmap or vmap with {{.axis_name = \"{}\"}}",
       name, bound.empty() ? "" : bound + ")", name);
}

/// Whether a collective can be recorded without knowing how many take part in it.
enum class Size : std::uint8_t { kOptional, kNeeded };

/// The number of participants, or 0 if an axis is unbound and may be so.
std::int64_t participant_count(const AxisNames& axes, Size need) {
  if (axes.names.empty()) fail("no axis name is given");
  std::int64_t count = 1;
  for (const std::string& name : axes.names) {
    if (std::ranges::count(axes.names, name) > 1) fail("the axis name \"{}\" is repeated", name);
    const std::optional<std::int64_t> size = find_axis(name);
    if (!size && (need == Size::kNeeded || !UnboundAxesAllowed::is_in_force())) fail_unbound(name);
    count *= size.value_or(0);
  }
  return count;
}

/// Throws unless these are different participants. Errors call each a `role`.
void check_participants(std::vector<std::int64_t> members, std::int64_t count, const char* role) {
  for (const std::int64_t member : members) {
    if (member < 0 || (count > 0 && member >= count)) {
      fail("{} {} is out of range for an axis of size {}", role, member, count);
    }
  }
  std::ranges::sort(members);
  if (const auto repeated = std::ranges::adjacent_find(members); repeated != members.end()) {
    fail("{} {} is repeated, and each may occur only once", role, *repeated);
  }
}

ir::Collective in_groups(const AxisNames& axes, const ParticipantLists& partition, Size need) {
  const std::int64_t count = participant_count(axes, need);
  const std::vector<Dims>& groups = partition.lists;
  if (groups.empty()) return {axes.names, {}, count};

  std::vector<std::int64_t> members;
  for (const Dims& group : groups) {
    if (group.size() != groups[0].size()) {
      fail("the groups {} and {} differ in size: {} != {}", groups[0], group, groups[0].size(),
           group.size());
    }
    members.insert(members.end(), group.begin(), group.end());
  }
  check_participants(members, count, "group member");
  if (count > 0 && std::ssize(members) != count) {
    fail("the groups cover {} of the {} participants, and must cover each", members.size(), count);
  }
  return {axes.names, groups, count == 0 ? 0 : groups[0].size()};
}

Array exchange(const ir::PrimitiveWith<ir::Collective>& primitive, ir::Collective params,
               const Array& x) {
  return weak_like(bind_one(primitive(std::move(params)), {x}), x);
}

Array summable(const Array& x) { return x.dtype() == bool_ ? strict::convert(x, i32) : x; }

/// A number is the same everywhere, so its sum is a product that C++ can read even under a trace.
Array times(const ir::Scalar& number, std::int64_t count) {
  if (is_complex(number.dtype)) {
    return scalar_of(number.as<std::complex<double>>() * static_cast<double>(count), number.dtype);
  }
  if (is_float(number.dtype)) {
    return scalar_of(number.as<double>() * static_cast<double>(count), number.dtype);
  }
  return scalar_of(number.as<std::uint64_t>() * count, number.dtype == bool_ ? i32 : number.dtype);
}

/// Gives `x` a leading axis with a row for each participant, taken from `axis`.
Array split_into_rows(const Array& x, int axis, bool tiled, std::int64_t count) {
  axis = normalize_axis(axis, x.type());
  const std::int64_t extent = x.shape()[axis];
  if (!tiled) {
    if (extent != count) {
      fail(
          "axis {} of {} has size {}, but there are {} participants: give {{.tiled = true}} to "
          "split it into blocks",
          axis, x.type(), extent, count);
    }
    return strict::move_axis(x, axis, 0);
  }
  if (count == 0 || extent % count != 0) {
    fail("axis {} of {} has size {}, which {} participants do not divide", axis, x.type(), extent,
         count);
  }
  Shape blocks = x.shape();
  blocks[axis] = extent / count;
  return strict::move_axis(strict::reshape(x, ir::inserted(blocks, axis, count)), axis, 0);
}

/// The inverse of `split_into_rows`.
Array join_rows(const Array& rows, int axis, bool tiled) {
  ir::Type row{rows.dtype(), ir::drop(rows.shape(), {0})};
  axis = normalize_axis(axis, row, tiled ? 0 : 1);
  Array stacked = strict::move_axis(rows, 0, axis);
  if (!tiled) return stacked;
  row.shape[axis] *= rows.shape()[0];
  return strict::reshape(stacked, row.shape);
}

}  // namespace

Array psum_leaf(const Array& x, const AxisNames& axes, const GroupOptions& options) {
  ir::Collective params = in_groups(axes, options.groups, Size::kOptional);
  // A rank that sees real values may have chosen its own number.
  if (const ir::Scalar* number = literal_value(x); number && params.size > 0 && !is_stepping()) {
    return weak_like(times(*number, params.size), x);
  }
  return exchange(ir::kPsum, std::move(params), summable(x));
}

Array pmean_leaf(const Array& x, const AxisNames& axes, const GroupOptions& options) {
  const std::int64_t size = in_groups(axes, options.groups, Size::kOptional).size;
  const Array values = as_float(x);
  const Array count = size > 0 ? Array(static_cast<int>(size)) : psum_leaf(1, axes, options);
  if (accumulator_dtype(values.dtype()) == values.dtype()) {
    return psum_leaf(values, axes, options) / count;
  }
  // The sum of halves, and even their count, may be out of their range.
  const Array mean = psum_leaf(in_accumulator(values), axes, options) / count;
  return weak_like(strict::convert(mean, values.dtype()), x);
}

Array pmax_leaf(const Array& x, const AxisNames& axes, const GroupOptions& options) {
  return exchange(ir::kPmax, in_groups(axes, options.groups, Size::kOptional), x);
}

Array pmin_leaf(const Array& x, const AxisNames& axes, const GroupOptions& options) {
  return exchange(ir::kPmin, in_groups(axes, options.groups, Size::kOptional), x);
}

Array ppermute_leaf(const Array& x, const AxisNames& axes, const ParticipantLists& pairs) {
  const std::int64_t count = participant_count(axes, Size::kOptional);
  for (const Dims& pair : pairs.lists) {
    if (pair.size() != 2) fail("{} is not a {{source, destination}} pair", pair);
  }
  check_participants(each(pairs.lists, [](const Dims& pair) { return pair[0]; }), count, "source");
  check_participants(each(pairs.lists, [](const Dims& pair) { return pair[1]; }), count,
                     "destination");
  return exchange(ir::kPpermute, {axes.names, pairs.lists, count}, x);
}

Array pshuffle_leaf(const Array& x, const AxisNames& axes, const Dims& sources) {
  const std::int64_t count = participant_count(axes, Size::kOptional);
  if (count > 0 && sources.size() != count) {
    fail("{} has {} entries, and must be a permutation of the {} participants", sources,
         sources.size(), count);
  }
  ParticipantLists pairs;
  for (int i = 0; i < sources.size(); ++i) pairs.lists.push_back({sources[i], i});
  return ppermute_leaf(x, axes, pairs);
}

Array all_gather_leaf(const Array& x, const AxisNames& axes, const GatherOptions& options) {
  const Array rows = exchange(ir::kAllGather, in_groups(axes, options.groups, Size::kNeeded), x);
  return weak_like(join_rows(rows, options.axis, options.tiled), x);
}

Array psum_scatter_leaf(const Array& x, const AxisNames& axes, const GatherOptions& options) {
  const ir::Collective params = in_groups(axes, options.groups, Size::kNeeded);
  const Array rows = split_into_rows(summable(x), options.axis, options.tiled, params.size);
  return weak_like(exchange(ir::kPsumScatter, params, rows), x);
}

Array all_to_all_leaf(const Array& x, const AxisNames& axes, const AllToAllOptions& options) {
  const ir::Collective params = in_groups(axes, options.groups, Size::kNeeded);
  const Array sent = split_into_rows(x, options.split_axis, options.tiled, params.size);
  const Array received = exchange(ir::kAllToAll, params, sent);
  return weak_like(join_rows(received, options.concat_axis, options.tiled), x);
}

Array assume_uniform_leaf(const Array& x, const AxisNames& axes, const None& /*no_options*/) {
  participant_count(axes, Size::kOptional);
  if (literal_value(x)) return x;
  Array claimed = x;
  for (const std::string& name : axes.names) {
    claimed = exchange(ir::kAssumeUniform, in_groups(name, {}, Size::kOptional), claimed);
  }
  return claimed;
}

}  // namespace detail

Array axis_index(const AxisNames& axes, Location location) {
  const detail::CallSite site("axis_index", location);
  const auto need = axes.names.size() > 1 ? detail::Size::kNeeded : detail::Size::kOptional;
  detail::participant_count(axes, need);
  Array index;
  for (const std::string& name : axes.names) {
    const ir::Collective axis = detail::in_groups(name, {}, need);
    const Array position = detail::bind_one(ir::kAxisIndex(axis), {});
    index = detail::is_absent(index) ? position : index * axis.size + position;
  }
  return index;
}

int axis_size(const AxisNames& axes, Location location) {
  const detail::CallSite site("axis_size", location);
  return static_cast<int>(detail::participant_count(axes, detail::Size::kNeeded));
}

AxisNames::AxisNames(const char* name) : names(1, name) {}
AxisNames::AxisNames(std::string_view name) : names(1, std::string(name)) {}
AxisNames::AxisNames(std::string name) : names(1, std::move(name)) {}
AxisNames::AxisNames(std::initializer_list<std::string> list) : names(list) {}
AxisNames::AxisNames(std::vector<std::string> list) : names(std::move(list)) {}

ParticipantLists::ParticipantLists(std::initializer_list<Dims> given) : lists(given) {}

}  // namespace weft
