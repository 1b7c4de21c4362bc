#include "weft/lowering/gpu/staging.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// The rows that one access goes through, if they adjoin and it reaches both ends of each.
std::optional<StagedRows> rows_of(const Kernel& kernel, std::span<const LoopId> outer,
                                  StagedRows access, const Affine& offset) {
  Affine within_row = offset.constant;
  for (const auto [id, factor] : offset.summands) {
    const Node& node = kernel.nodes[id];
    if (node.kind != Node::Kind::kLoop) return std::nullopt;
    if ((node.depends & set_of(outer)) == 0) within_row = within_row + Affine::of(id) * factor;
  }
  const Range range = kernel.range_of(within_row);
  access.start = range.low;
  access.length = range.high - range.low + 1;
  for (std::size_t i = 0; i < outer.size(); ++i) {
    const std::int64_t dense = access.length * kernel.trips(set_of(outer.subspan(i + 1)));
    if (kernel.stride_along(offset, outer[i]) != dense) return std::nullopt;
  }
  return access;
}

std::vector<std::optional<StagedRows>> uses_of(const Kernel& kernel, std::span<const LoopId> outer,
                                               int slot) {
  std::vector<std::optional<StagedRows>> uses;
  for (const Node& node : kernel.nodes) {
    if (node.kind != Node::Kind::kLoad || node.slot != slot) continue;
    uses.push_back(rows_of(kernel, outer, {slot, node.dtype, 0, 0, false}, node.index));
  }
  for (const Root& root : kernel.roots) {
    if (root.slot != slot) continue;
    const auto rows =
        rows_of(kernel, outer, {slot, kernel.nodes[root.value].dtype, 0, 0, true}, root.offset);
    // The whole copy is written back, so the kernel must fill it.
    const bool fills_rows = rows && !root.atomic && !root.combiner &&
                            kernel.trips(root.loops & ~set_of(outer)) == rows->length;
    uses.push_back(fills_rows ? rows : std::nullopt);
  }
  return uses;
}

}  // namespace

std::vector<StagedRows> find_ragged_rows(const Kernel& kernel, std::span<const LoopId> outer) {
  std::vector<StagedRows> ragged;
  for (int slot = 0; slot < std::ssize(kernel.buffers); ++slot) {
    const std::vector<std::optional<StagedRows>> uses = uses_of(kernel, outer, slot);
    if (uses.empty() || !uses.front()) continue;
    const StagedRows rows = uses.front().value_or(StagedRows{});
    const bool all_agree = std::ranges::all_of(uses, [&](const std::optional<StagedRows>& use) {
      return use && use->start == rows.start && use->length == rows.length &&
             use->is_written == rows.is_written;
    });
    if (all_agree && rows.length > 1 && rows.length * itemsize(rows.dtype) % kVectorBytes != 0) {
      ragged.push_back(rows);
    }
  }
  return ragged;
}

StagingArea::StagingArea(Builder& builder, std::span<const StagedRows> staged, Share share,
                         std::vector<Pointer> buffers)
    : builder_(builder),
      staged_(staged),
      share_(share),
      originals_(buffers),
      copies_(std::move(buffers)) {
  if (staged.empty()) return;
  first_row_ = cast(builder.block_index(), share.index_type) * share.rows_per_block;
  for (const StagedRows& rows : staged) {
    const int size = itemsize(rows.dtype);
    const Value first = cast(first_row_ * rows.length + rows.start, i64);
    copies_[rows.slot] =
        builder.advance(builder.shared(share.rows_per_block * rows.length * size), first * -size);
  }
}

void StagingArea::fetch_inputs() const {
  for (const StagedRows& rows : staged_) {
    if (!rows.is_written) copy(rows, copies_[rows.slot], originals_[rows.slot]);
  }
  if (!std::ranges::all_of(staged_, &StagedRows::is_written)) builder_.barrier();
}

void StagingArea::write_outputs() const {
  if (std::ranges::any_of(staged_, &StagedRows::is_written)) builder_.barrier();
  for (const StagedRows& rows : staged_) {
    if (rows.is_written) copy(rows, originals_[rows.slot], copies_[rows.slot]);
  }
}

void StagingArea::copy(const StagedRows& rows, Pointer target, Pointer source) const {
  const Value last_row = minimum(first_row_ + share_.rows_per_block, share_.rows);
  const Value begin = first_row_ * rows.length + rows.start;
  const Value end = last_row * rows.length + rows.start;
  const Value sector_start = begin & -sector_elements(rows.dtype);
  builder_.for_loop(sector_start + cast(builder_.thread_index(), share_.index_type), end,
                    constant_like(end, share_.threads), [&](Value at) {
                      builder_.if_then(at >= begin, [&] {
                        builder_.store(target, at, builder_.load(source, at, rows.dtype));
                      });
                    });
}

}  // namespace weft::lowering
