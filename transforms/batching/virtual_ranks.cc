#include "weft/transforms/batching/virtual_ranks.h"

#include <algorithm>
#include <string>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/ir/analysis/verify.h"
#include "weft/transforms/batching/axes.h"

namespace weft::detail {
namespace {

ir::Collective over(std::vector<std::string> names) {
  std::int64_t size = 1;
  for (const std::string& name : names) {
    const std::optional<std::int64_t> found = find_axis(name);
    if (!found) fail("unknown axis name \"{}\": bind it with pmap or vmap", name);
    size *= *found;
  }
  return {std::move(names), {}, size};
}

/// `x` with other leading axes in place of its first `count`.
Array with_leading(const Array& x, int count, const Shape& leading) {
  return strict::reshape(x, ir::join(leading, ir::subrange(x.shape(), count, x.ndim())));
}

/// A device's sum is only a part of the whole, so it must not be rounded to a half.
Array as_terms(const ir::Op& op, const Array& x) {
  return op.primitive()->combiner == &ir::kAdd ? in_accumulator(x) : x;
}

}  // namespace

/// A device's *share* of a group is the members that are its own rows.
struct VirtualRanks::Shares {
  struct Share {
    int group;
    std::vector<int> rows;
  };
  /// In the order of the groups.
  std::vector<std::vector<Share>> of_device;
  /// In the order of the devices. `row` is the position among that device's shares.
  std::vector<std::vector<RowOnDevice>> of_group;
  /// The longest of those two kinds of list, and of the lists of rows.
  int most_groups = 0, most_devices = 0, most_rows = 0;

  /// The k-th share of a group, if it has so many.
  RowOnDevice find(int group, int k) const {
    return k < std::ssize(of_group[group]) ? of_group[group][k] : RowOnDevice();
  }

  /// The groups of devices, if each has shares of the same groups as its fellows, and else none.
  std::vector<Dims> teams() const {
    const auto team_of = [&](int group) {
      return Dims(each(of_group[group], [](const RowOnDevice& share) { return share.device; }));
    };
    std::vector<Dims> all;
    for (int device = 0; device < std::ssize(of_device); ++device) {
      const Dims team = team_of(of_device[device][0].group);
      const auto differs = [&](const Share& share) { return team_of(share.group) != team; };
      if (team.size() != most_devices || std::ranges::any_of(of_device[device], differs)) return {};
      if (team[0] == device) all.push_back(team);
    }
    return all;
  }
};

VirtualRanks::VirtualRanks(const ir::Op& op, const BatchAxis& axis)
    : op_(op), groups_(op.as<ir::Collective>().groups), rows_(axis.size) {
  const std::vector<std::string>& axes = op.as<ir::Collective>().axes;
  const auto own = std::ranges::find(axes, axis.name);
  outer_ = over({axes.begin(), own});
  inner_ = over({own + 1, axes.end()});
  devices_ = over(joined(outer_.axes, inner_.axes));
  // The op may come from a program that was recorded under axes of other sizes.
  ir::expect_participants(op, count());
}

Array VirtualRanks::numbers() const {
  Array numbers = strict::iota(i32, {rows_}, 0);
  if (!outer_.axes.empty()) numbers = bind_one(ir::kAxisIndex(outer_), {}) * rows_ + numbers;
  if (!inner_.axes.empty()) numbers = numbers * inner_.size + bind_one(ir::kAxisIndex(inner_), {});
  return numbers;
}

RowOnDevice VirtualRanks::place_of(std::int64_t participant) const {
  const std::int64_t inner = participant % inner_.size, rest = participant / inner_.size;
  return {static_cast<int>(rest / rows_ * inner_.size + inner), static_cast<int>(rest % rows_)};
}

Array VirtualRanks::across_devices(const Array& x, std::vector<Dims> groups) const {
  if (devices_.axes.empty()) return x;
  const std::int64_t size = groups.empty() ? devices_.size : groups[0].size();
  if (groups.size() == 1) groups.clear();
  return bind_one(op_.with(ir::Collective{devices_.axes, std::move(groups), size}), {x});
}

Array VirtualRanks::by_device(const Array& x) const {
  const Array by_axis = with_leading(x, 1, {outer_.size, rows_, inner_.size});
  return with_leading(inner_.size == 1 ? by_axis : strict::move_axis(by_axis, 1, 2), 3,
                      {devices_.size, rows_});
}

Array VirtualRanks::by_participant(const Array& x) const {
  const Array by_axis = with_leading(x, 2, {outer_.size, inner_.size, rows_});
  return with_leading(inner_.size == 1 ? by_axis : strict::move_axis(by_axis, 2, 1), 3, {count()});
}

template <class Source>
Array VirtualRanks::fetched_for_members(const Array& items, int length,
                                        const Source& source) const {
  ByDevice<RowOnDevice> wanted(devices_.size, std::vector<RowOnDevice>(rows_ * length));
  for (int group = 0; group < std::ssize(groups_); ++group) {
    for (int member = 0; member < groups_[group].size(); ++member) {
      const auto [device, row] = place_of(groups_[group][member]);
      for (int k = 0; k < length; ++k) wanted[device][row * length + k] = source(group, member, k);
    }
  }
  return with_leading(fetched_rows(items, wanted, devices_), 1, {rows_, length});
}

Array VirtualRanks::reduced(const Array& x, int axis) const {
  const auto& reduction = op_.is(ir::kPmax)   ? ir::kReduceMax
                          : op_.is(ir::kPmin) ? ir::kReduceMin
                                              : ir::kReduceSum;
  return strict::reduce(reduction, x, {axis});
}

ir::Scalar VirtualRanks::identity(const Array& x) const {
  return ir::identity_of(*op_.primitive()->combiner, x.dtype());
}

VirtualRanks::Shares VirtualRanks::shares() const {
  Shares shares;
  shares.of_device.resize(devices_.size);
  for (int group = 0; group < std::ssize(groups_); ++group) {
    std::vector<RowOnDevice>& places = shares.of_group.emplace_back();
    for (const std::int64_t member : groups_[group]) {
      const auto [device, row] = place_of(member);
      std::vector<Shares::Share>& own = shares.of_device[device];
      if (own.empty() || own.back().group != group) {
        places.push_back({device, static_cast<int>(own.size())});
        own.push_back({group, {}});
      }
      own.back().rows.push_back(row);
      shares.most_groups = std::max(shares.most_groups, static_cast<int>(own.size()));
      shares.most_rows = std::max(shares.most_rows, static_cast<int>(own.back().rows.size()));
    }
    std::ranges::sort(places, {}, &RowOnDevice::device);
    shares.most_devices = std::max(shares.most_devices, static_cast<int>(places.size()));
  }
  return shares;
}

Array VirtualRanks::reduced_by_share(const Array& rows, const Shares& shares) const {
  const std::int64_t most_rows = shares.most_rows;
  ByDevice<int> wanted(devices_.size, std::vector<int>(shares.most_groups * most_rows, kNoRow));
  for (std::size_t device = 0; device < wanted.size(); ++device) {
    for (std::int64_t i = 0; const Shares::Share& share : shares.of_device[device]) {
      std::ranges::copy(share.rows, wanted[device].begin() + i++ * most_rows);
    }
  }
  const Array members = as_terms(op_, own_rows(rows, wanted, devices_, identity(rows)));
  return reduced(with_leading(members, 1, {shares.most_groups, most_rows}), 1);
}

Array VirtualRanks::totals_by_share(const Array& parts, const Shares& shares) const {
  if (shares.most_devices == 1) return parts;
  if (std::vector<Dims> teams = shares.teams(); !teams.empty()) {
    return across_devices(parts, std::move(teams));
  }
  // All devices combine a group's parts in the same order, so they get the same bits.
  ByDevice<RowOnDevice> wanted(devices_.size);
  for (std::size_t device = 0; device < wanted.size(); ++device) {
    for (const Shares::Share& share : shares.of_device[device]) {
      for (int k = 0; k < shares.most_devices; ++k) {
        wanted[device].push_back(shares.find(share.group, k));
      }
    }
    wanted[device].resize(std::int64_t{shares.most_groups} * shares.most_devices);
  }
  const Array all = fetched_rows(parts, wanted, devices_, identity(parts));
  return reduced(with_leading(all, 1, {shares.most_groups, shares.most_devices}), 1);
}

Batched VirtualRanks::all_reduce(const Array& rows) const {
  if (groups_.empty()) {
    return {strict::convert(across_devices(reduced(as_terms(op_, rows), 0)), rows.dtype()), false};
  }
  const Shares all = shares();
  ByDevice<int> share_of_row(devices_.size, std::vector<int>(rows_));
  for (std::size_t device = 0; device < share_of_row.size(); ++device) {
    for (int i = 0; i < std::ssize(all.of_device[device]); ++i) {
      for (const int row : all.of_device[device][i].rows) share_of_row[device][row] = i;
    }
  }
  const Array totals = totals_by_share(reduced_by_share(rows, all), all);
  return {own_rows(strict::convert(totals, rows.dtype()), share_of_row, devices_), true};
}

Batched VirtualRanks::all_gather(const Array& rows) const {
  if (groups_.empty()) {
    return {devices_.axes.empty() ? rows : by_participant(across_devices(rows)), false};
  }
  const auto source = [&](int group, int /*member*/, int k) { return place_of(groups_[group][k]); };
  return {fetched_for_members(rows, groups_[0].size(), source), true};
}

Batched VirtualRanks::psum_scatter(const Array& rows) const {
  if (groups_.empty()) {
    const Array parts = reduced(as_terms(op_, rows), 0);
    const Array sums = devices_.axes.empty() ? parts : across_devices(by_device(parts));
    return {strict::convert(sums, rows.dtype()), true};
  }
  const Shares all = shares();
  const int size = groups_[0].size();
  const Array pieces =
      with_leading(reduced_by_share(rows, all), 2, {std::int64_t{all.most_groups} * size});
  const auto source = [&](int group, int member, int k) {
    const auto [device, share] = all.find(group, k);
    return RowOnDevice{device, share == kNoRow ? kNoRow : share * size + member};
  };
  const Array sums = reduced(fetched_for_members(pieces, all.most_devices, source), 1);
  return {strict::convert(sums, rows.dtype()), true};
}

Batched VirtualRanks::all_to_all(const Array& rows) const {
  if (groups_.empty()) {
    const Array by_destination = strict::move_axis(rows, 1, 0);
    if (devices_.axes.empty()) return {by_destination, true};
    // [source's device, own row, source's row, ...]
    const Array arrived = across_devices(by_device(by_destination));
    return {strict::move_axis(by_participant(strict::move_axis(arrived, 1, 2)), 1, 0), true};
  }
  const int size = groups_[0].size();
  const auto source = [&](int group, int member, int k) {
    const auto [device, row] = place_of(groups_[group][k]);
    return RowOnDevice{device, row * size + member};
  };
  return {fetched_for_members(with_leading(rows, 2, {rows_ * size}), size, source), true};
}

Batched VirtualRanks::ppermute(const Array& rows) const {
  if (count() == 0) return {rows, true};
  ByDevice<RowOnDevice> wanted(devices_.size, std::vector<RowOnDevice>(rows_));
  for (const Dims& pair : groups_) {
    const auto [device, row] = place_of(pair[1]);
    wanted[device][row] = place_of(pair[0]);
  }
  return {fetched_rows(rows, wanted, devices_), true};
}

}  // namespace weft::detail
