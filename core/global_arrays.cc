#include "weft/core/global_arrays.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/default_floats.h"
#include "weft/core/execute/eager.h"
#include "weft/core/ops/internal.h"
#include "weft/core/placement.h"
#include "weft/core/storage.h"
#include "weft/ir/dims.h"
#include "weft/ir/limits.h"
#include "weft/runtime/platform.h"

namespace weft {
namespace detail {
namespace {

constexpr std::int64_t kLongestText = 1024;

/// The bytes that the process of each of the mesh's devices gives, one after the other.
std::vector<std::uint8_t> bytes_by_rank(const Mesh& mesh, const void* own, std::int64_t count) {
  const auto ranks = std::ssize(mesh.devices());
  const Sharding rows(Mesh(mesh.devices(), {{"ranks", ranks}}), {"ranks"});
  const ir::Type type{u8, {ranks, count}};
  auto layout = std::make_shared<const runtime::Layout>(runtime::layout_of(rows, type.shape));
  const Array row = copy_from_host({u8, {count}}, own);
  const Array split =
      make_sharded(type, layout, std::vector(layout->devices.size(), data_of(row)->buffer));
  return compute(ir::kReshard({runtime::text_of(rows.mesh()), {}}), {&split, 1})[0]
      .to_vector<std::uint8_t>();
}

std::vector<ir::Type> types_by_rank(const Mesh& mesh, const ir::Type& own) {
  struct Flat {
    std::int64_t dtype, rank, shape[ir::kMaxRank];
  } flat{static_cast<std::int64_t>(own.dtype), own.rank(), {}};
  std::ranges::copy(own.shape, flat.shape);
  const std::vector<std::uint8_t> all = bytes_by_rank(mesh, &flat, sizeof flat);
  std::vector<ir::Type> types;
  for (std::size_t at = 0; at < all.size(); at += sizeof flat) {
    std::memcpy(&flat, &all[at], sizeof flat);
    types.push_back(
        {static_cast<DType>(flat.dtype), std::vector(flat.shape, flat.shape + flat.rank)});
  }
  return types;
}

/// The blocks that one process holds: `count` of them from `first` on, along each axis.
struct Box {
  Dims first, count;
  ir::Type part;
};

/// By process. `places` has each rank's block, counted along each axis.
std::map<int, Box> boxes_of(const Mesh& mesh, const std::vector<Dims>& places,
                            const std::vector<ir::Type>& parts) {
  std::map<int, Box> boxes;
  std::map<int, std::set<std::vector<std::int64_t>>> blocks;
  for (std::size_t rank = 0; rank < places.size(); ++rank) {
    const int process = mesh.devices()[rank].process_index();
    const Dims& place = places[rank];
    Box& box =
        boxes.try_emplace(process, place, Dims::filled(place.size(), 1), parts[rank]).first->second;
    for (int axis = 0; axis < place.size(); ++axis) {
      const std::int64_t end = std::max(box.first[axis] + box.count[axis], place[axis] + 1);
      box.first[axis] = std::min(box.first[axis], place[axis]);
      box.count[axis] = end - box.first[axis];
    }
    blocks[process].insert(joined(place));
  }
  for (const auto& [process, box] : boxes) {
    if (std::ssize(blocks[process]) == ir::product(box.count)) continue;
    fail(
        "the blocks of process {} are not one piece of the array. Order the mesh's devices by "
        "process",
        process);
  }
  return boxes;
}

/// Processes that hold the same blocks must give the same elements.
void check_copies_agree(const Mesh& mesh, const std::map<int, Box>& boxes, const Array& part) {
  std::map<std::vector<std::int64_t>, int> first_holders;
  for (const auto& [process, box] : boxes) first_holders.try_emplace(joined(box.first), process);
  if (first_holders.size() == boxes.size()) return;
  const std::shared_ptr<const void> data = host_data(part);
  const std::size_t own = std::hash<std::string_view>()(
      {static_cast<const char*>(data.get()), static_cast<std::size_t>(part.type().bytes())});
  const std::vector<std::string> by_rank = texts_by_rank(mesh, std::to_string(own));
  std::map<int, std::string> hashes;
  for (std::size_t rank = 0; rank < by_rank.size(); ++rank)
    hashes[mesh.devices()[rank].process_index()] = by_rank[rank];
  for (const auto& [process, box] : boxes) {
    const int first = first_holders[joined(box.first)];
    if (hashes[process] == hashes[first]) continue;
    fail("processes {} and {} hold the same part of the array, but give different elements", first,
         process);
  }
}

/// The processes' parts along one axis, in order. Those that start at one block must agree.
std::vector<const Box*> parts_along(const std::map<int, Box>& boxes, int axis) {
  std::map<std::int64_t, const Box*> by_first;
  for (const auto& [process, box] : boxes) {
    const Box& other = *by_first.try_emplace(box.first[axis], &box).first->second;
    if (other.count[axis] != box.count[axis] || other.part.shape[axis] != box.part.shape[axis]) {
      fail("the parts {} and {} do not fit together along axis {}", other.part, box.part, axis);
    }
  }
  std::vector<const Box*> parts;
  for (std::int64_t next = 0; const auto& [first, box] : by_first) {
    if (first != next)
      fail("the processes' blocks overlap along axis {}. Order the mesh's devices by process",
           axis);
    next += box->count[axis];
    parts.push_back(box);
  }
  return parts;
}

/// How the parts along one axis lie in an array whose blocks each belong to one process.
struct Arrangement {
  std::int64_t extent = 0;
  /// Where each part starts, and its extent. It is empty if they follow each other with no gap.
  std::vector<std::pair<std::int64_t, std::int64_t>> pieces;
};

/// 6 and 4 rows on two devices each are the blocks of 10 rows. 5 and 5 are not, so they are put
/// into 12 rows first, from 0 and from 6 on.
Arrangement arrange(const std::vector<const Box*>& parts, int axis) {
  std::int64_t total = 0, longest_block = 0;
  for (const Box* box : parts) {
    total += box->part.shape[axis];
    longest_block = std::max(longest_block, ir::ceil_div(box->part.shape[axis], box->count[axis]));
  }
  const std::int64_t blocks = parts.back()->first[axis] + parts.back()->count[axis];
  const std::int64_t block = ir::ceil_div(total, blocks);
  const auto fits = [&](const Box* box) {
    return box->part.shape[axis] ==
           std::clamp<std::int64_t>(total - box->first[axis] * block, 0, box->count[axis] * block);
  };
  if (std::ranges::all_of(parts, fits)) return {total, {}};
  return {longest_block * blocks, each(parts, [&](const Box* box) {
            return std::pair(box->first[axis] * longest_block, box->part.shape[axis]);
          })};
}

/// The array of this shape whose blocks in this process are cut from `part`.
Array with_blocks_of(Array part, const Box& own, const Sharding& sharding, const Shape& shape) {
  auto layout = std::make_shared<const runtime::Layout>(runtime::layout_of(sharding, shape));
  runtime::Layout in_part{layout->devices, layout->origins, layout->block};
  for (Dims& origin : in_part.origins) {
    for (int axis = 0; axis < shape.size(); ++axis)
      origin[axis] -= own.first[axis] * layout->block[axis];
  }
  const Array blocks = distribute(std::move(part), std::move(in_part));
  return make_sharded({own.part.dtype, shape}, std::move(layout), data_of(blocks)->shards);
}

}  // namespace

const Mesh* mesh_across_processes(const Array& array) {
  const Sharding* sharding = sharding_of(array);
  const bool is_across = sharding && runtime::spans_processes(sharding->mesh()) &&
                         !runtime::split_names(*sharding).empty();
  return is_across ? &sharding->mesh() : nullptr;
}

std::vector<std::string> texts_by_rank(const Mesh& mesh, std::string own) {
  own.resize(kLongestText - 1);
  const std::vector<std::uint8_t> all = bytes_by_rank(mesh, own.c_str(), kLongestText);
  std::vector<std::string> texts;
  for (std::size_t at = 0; at < all.size(); at += kLongestText)
    texts.emplace_back(reinterpret_cast<const char*>(&all[at]));
  return texts;
}

Array global_leaf(const Array& part, const Sharding& sharding) {
  if (is_tracer(part)) fail("cannot take a traced array; call it outside, and pass the result in");
  const Mesh& mesh = sharding.mesh();
  if (!runtime::spans_processes(mesh)) return put_leaf(part, sharding);
  const std::vector<ir::Type> parts = types_by_rank(mesh, part.type());
  for (const ir::Type& other : parts) {
    if (other.dtype != parts[0].dtype || other.rank() != parts[0].rank()) {
      fail("the parts {} and {} do not fit together", parts[0], other);
    }
  }
  const std::map<int, Box> boxes =
      boxes_of(mesh, runtime::places_by_rank(sharding, part.ndim()), parts);
  std::vector<Arrangement> axes;
  for (int axis = 0; axis < part.ndim(); ++axis)
    axes.push_back(arrange(parts_along(boxes, axis), axis));
  check_copies_agree(mesh, boxes, part);

  Array whole = with_blocks_of(part, boxes.at(runtime::current_place().index), sharding,
                               each(axes, std::mem_fn(&Arrangement::extent)));
  for (int axis = 0; axis < part.ndim(); ++axis) {
    if (axes[axis].pieces.empty()) continue;
    const auto piece = [&](const auto& range) {
      return strict::slice_axis(whole, axis, range.first, range.second);
    };
    const auto closed_up = [&] {
      return strict::concatenate(each(axes[axis].pieces, piece), axis);
    };
    whole = reshard_leaf(public_call("from_local", current_site().location, closed_up), sharding);
  }
  return whole;
}

}  // namespace detail

Array Array::local_part(Location location) const {
  const detail::CallSite site("local_part", location);
  const Array known = detail::known_array(*this);
  const detail::DataNode* data = detail::data_of(known);
  if (!data || !data->layout) return *this;
  if (data->layout->is_all_here) return detail::put_leaf(known, data->device);

  // The blocks move together, in their order.
  const runtime::Layout& layout = *data->layout;
  runtime::Layout packed{layout.devices, layout.origins, layout.block};
  ir::Type part{dtype(), {}};
  for (int axis = 0; axis < ndim(); ++axis) {
    std::map<std::int64_t, std::int64_t> extents;
    for (int shard = 0; shard < std::ssize(layout.origins); ++shard) {
      extents[layout.origins[shard][axis]] = runtime::extents_of(layout, shard, shape())[axis];
    }
    for (Dims& origin : packed.origins)
      origin[axis] =
          std::distance(extents.begin(), extents.find(origin[axis])) * layout.block[axis];
    part.shape.push_back(0);
    for (const auto& [origin, extent] : extents) part.shape[axis] += extent;
  }
  if (!runtime::covers(packed, part.shape)) {
    detail::fail("the blocks of this process do not form one array; take them with shards()");
  }
  return detail::make_array(
      part, runtime::join_blocks(packed, part, data->shards, detail::memory_of(known)),
      data->device);
}

}  // namespace weft
