// Writes the one program that all devices along a mesh axis run. What differs between them, such as
// where a window starts, is computed from the device's number. Internal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/ir/analysis/list_collectives.h"
#include "weft/ir/mesh.h"
#include "weft/ir/partition/rows.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::ir::partition {

/// A number for each device, or none for one that does not care.
using Table = std::vector<std::optional<std::int64_t>>;

/// Where some rows of a window come from.
struct Source {
  /// A scalar stands for all rows.
  Var array;
  /// By device: the rows of the window that it fills, and where the window starts in `array`.
  std::vector<Range> fills;
  Dims starts;
};

class DeviceCode : public Rewriter {
 public:
  /// The program's first input is the device's number, as an i64.
  DeviceCode(const MeshAxis& axis, Reasons& reasons);

  const MeshAxis& mesh_axis() const { return axis_; }
  int devices() const { return static_cast<int>(axis_.size); }
  Reasons& reasons() const { return reasons_; }
  Var device() const { return device_; }

  Var number(std::int64_t value) { return constant(Scalar::of(value)); }
  /// This device's entry, as an i64.
  Var look_up(const Table& table);
  /// 0, 1, 2... along `axis`, for broadcasting against an array of this rank.
  Var positions(int rank, int axis, std::int64_t count);

  /// `count` rows from this device's start on. Rows outside the array hold anything.
  Var window(Var array, int axis, const Table& starts, std::int64_t count);
  Var window(Var array, int axis, std::int64_t start, std::int64_t count);
  /// The window of `rows` in an array that holds the rows from `first` on.
  Var window(Var array, int axis, const Rows& rows, std::int64_t first = 0);
  /// A window of this type, put together from sources that do not overlap.
  Var assemble(const Type& type, int axis, const std::vector<Source>& sources);
  /// The array with `value` outside each device's range.
  Var keep_only(Var array, int axis, const std::vector<Range>& ranges, Scalar value);
  /// Adds rows of zeros.
  Var extend(Var array, int axis, std::int64_t before, std::int64_t after);

  /// What `Form::partial(combiner)` holds for this value, and the inverse.
  Var to_partial_dtype(Var array, const Primitive& combiner);
  Var from_partial_dtype(Var array, const Primitive& combiner, DType dtype);

  /// Along a mesh axis of size 1 it sends nothing.
  Var collective(const PrimitiveWith<Collective>& primitive, Var operand, std::string reason,
                 std::vector<Dims> pairs = {});

 private:
  Var choose(Var inside, Var outside, int axis, const std::vector<Range>& ranges);
  Var fill_range(Type type, int axis, Range range, const std::vector<const Source*>& sources);
  std::optional<Var> rows_of_producer(Var array, int axis, Range rows);

  const MeshAxis& axis_;
  Reasons& reasons_;
  Var device_;
};

}  // namespace weft::ir::partition
