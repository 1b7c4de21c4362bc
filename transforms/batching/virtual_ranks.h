// A collective whose participants include the rows of a `vmap`. Internal.
//
// If it also names other axes, each participant of those is a *device* here, and holds a row for
// each of several virtual ranks. What can be done on one device is done there first, and only what
// must cross is sent: a sum sends one partial sum, and a shift by one sends one row.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/transforms/batching/routes.h"
#include "weft/transforms/rules/tables.h"

namespace weft::detail {

class VirtualRanks {
 public:
  /// One of the op's axes is the batch's.
  VirtualRanks(const ir::Op& op, const BatchAxis& axis);

  /// The participant's number for each row of the batch.
  Array numbers() const;

  // The op on the rows of this device.
  Batched all_reduce(const Array& rows) const;
  Batched all_gather(const Array& rows) const;
  Batched psum_scatter(const Array& rows) const;
  Batched all_to_all(const Array& rows) const;
  Batched ppermute(const Array& rows) const;

 private:
  struct Shares;

  std::int64_t count() const { return devices_.size * rows_; }
  RowOnDevice place_of(std::int64_t participant) const;
  /// The op, over the other axes alone.
  Array across_devices(const Array& x, std::vector<Dims> groups = {}) const;
  /// [participant, ...] becomes [device, row, ...], and back.
  Array by_device(const Array& x) const;
  Array by_participant(const Array& x) const;

  /// For each row, `length` rows that `source(group, member, k)` names: [row, length, ...].
  template <class Source>
  Array fetched_for_members(const Array& items, int length, const Source& source) const;
  Array reduced(const Array& x, int axis) const;
  ir::Scalar identity(const Array& x) const;
  Shares shares() const;
  /// Combines the rows of each group that this device has a share of.
  Array reduced_by_share(const Array& rows, const Shares& shares) const;
  /// Combines those results with the other devices'.
  Array totals_by_share(const Array& parts, const Shares& shares) const;

  const ir::Op& op_;
  const std::vector<Dims>& groups_;
  std::int64_t rows_;
  /// The axes that are named before the batch's, after it, and both.
  ir::Collective outer_, inner_, devices_;
};

}  // namespace weft::detail
