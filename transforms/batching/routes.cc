#include "weft/transforms/batching/routes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/transforms/collectives.h"

namespace weft::detail {
namespace {

/// The rows that one device sends another.
struct Parcel {
  int source = 0, destination = 0;
  /// Ascending.
  std::vector<int> rows = {};
  /// Where they are among the rows that the destination has in the end.
  int start = 0;
};

/// By source and destination.
using Parcels = std::map<std::pair<int, int>, Parcel>;

bool crosses(const RowOnDevice& row, int device) {
  return row.row != kNoRow && row.device != device;
}

Parcels parcels_for(const ByDevice<RowOnDevice>& wanted) {
  Parcels parcels;
  for (int device = 0; device < std::ssize(wanted); ++device) {
    for (const RowOnDevice& row : wanted[device]) {
      if (!crosses(row, device)) continue;
      const Parcel empty{row.device, device};
      parcels.try_emplace({row.device, device}, empty).first->second.rows.push_back(row.row);
    }
  }
  for (auto& [ends, parcel] : parcels) {
    std::ranges::sort(parcel.rows);
    parcel.rows.erase(std::unique(parcel.rows.begin(), parcel.rows.end()), parcel.rows.end());
  }
  return parcels;
}

/// Parcels of one size that one `ppermute` can carry.
struct Shipment {
  std::vector<Parcel*> parcels;
  Mask sends, receives;

  bool has_room_for(const Parcel& parcel) const {
    return parcel.rows.size() == parcels[0]->rows.size() && !sends[parcel.source] &&
           !receives[parcel.destination];
  }
};

/// Parcels that go equally far never collide, so they are packed one distance after the other.
std::vector<Shipment> shipments_of(Parcels& parcels, int devices) {
  std::vector<Parcel*> waiting;
  for (auto& [ends, parcel] : parcels) waiting.push_back(&parcel);
  std::ranges::stable_sort(waiting, {}, [&](const Parcel* parcel) {
    return (parcel->destination - parcel->source + devices) % devices;
  });
  std::vector<Shipment> shipments;
  for (Parcel* parcel : waiting) {
    const auto found = std::ranges::find_if(
        shipments, [&](const Shipment& shipment) { return shipment.has_room_for(*parcel); });
    Shipment& shipment = found != shipments.end()
                             ? *found
                             : shipments.emplace_back(Shipment{{}, Mask(devices), Mask(devices)});
    shipment.parcels.push_back(parcel);
    shipment.sends[parcel->source] = shipment.receives[parcel->destination] = true;
  }
  return shipments;
}

Array delivered(const Shipment& shipment, const Array& rows, ir::Collective devices) {
  ByDevice<int> sent(devices.size, shipment.parcels[0]->rows);
  for (const Parcel* parcel : shipment.parcels) sent[parcel->source] = parcel->rows;
  const Array packed = own_rows(rows, sent, devices);
  for (const Parcel* parcel : shipment.parcels) {
    devices.groups.push_back({parcel->source, parcel->destination});
  }
  return bind_one(ir::kPpermute(std::move(devices)), {packed});
}

Array gathered(const Array& rows, const Array& positions) {
  const Shape row = ir::drop(rows.shape(), {0});
  const Array windows =
      strict::gather(rows, Arrays{positions}, {{0}, ir::inserted(row, 0, 1), true});
  return strict::reshape(windows, ir::join(positions.shape(), row));
}

bool are_consecutive(const std::vector<int>& positions) {
  const auto breaks = [](int a, int b) { return b != a + 1; };
  return !positions.empty() && std::ranges::adjacent_find(positions, breaks) == positions.end();
}

}  // namespace

Array own_rows(const Array& rows, const ByDevice<int>& wanted, const ir::Collective& devices,
               ir::Scalar filling) {
  const bool are_alike = std::ranges::count(wanted, wanted[0]) == std::ssize(wanted);
  std::vector<int> positions = wanted[0];
  for (std::size_t device = 1; device < wanted.size() && !are_alike; ++device) {
    positions.insert(positions.end(), wanted[device].begin(), wanted[device].end());
  }
  Array all = rows;
  if (std::ranges::count(positions, kNoRow) > 0) {
    std::ranges::replace(positions, kNoRow, static_cast<int>(rows.shape()[0]));
    const Shape one_row = with_unit_axes(rows.shape(), {0});
    const Array filled = strict::broadcast(literal(filling.astype(rows.dtype())), one_row);
    all = strict::concatenate(Arrays{rows, filled}, 0);
  }
  if (!are_alike) {
    return gathered(all, gathered(array(positions, {devices.size, -1}), axis_index(devices.axes)));
  }
  if (are_consecutive(positions)) {
    return strict::slice_axis(all, 0, positions[0], std::ssize(positions));
  }
  return gathered(all, array(positions));
}

Array fetched_rows(const Array& rows, const ByDevice<RowOnDevice>& wanted,
                   const ir::Collective& devices, ir::Scalar filling) {
  Parcels parcels = parcels_for(wanted);
  Arrays arrived{rows};
  int count = static_cast<int>(rows.shape()[0]);
  for (const Shipment& shipment : shipments_of(parcels, static_cast<int>(devices.size))) {
    arrived.push_back(delivered(shipment, rows, devices));
    for (Parcel* parcel : shipment.parcels) parcel->start = count;
    count += static_cast<int>(arrived.back().shape()[0]);
  }
  ByDevice<int> positions;
  for (int device = 0; device < std::ssize(wanted); ++device) {
    positions.push_back(each(wanted[device], [&](const RowOnDevice& row) {
      if (!crosses(row, device)) return row.row;
      const Parcel& parcel = parcels.at({row.device, device});
      const auto found = std::ranges::lower_bound(parcel.rows, row.row);
      return parcel.start + static_cast<int>(found - parcel.rows.begin());
    }));
  }
  return own_rows(strict::concatenate(arrived, 0), positions, devices, filling);
}

}  // namespace weft::detail
