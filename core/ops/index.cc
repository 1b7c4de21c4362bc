// `x[index]` and `x.at(index)`. An index is first resolved to what it takes from each axis.
#include <algorithm>
#include <iterator>
#include <utility>

#include "weft/core/ops/internal.h"

namespace weft {

using namespace detail;

namespace {

using Items = std::vector<Index::Item>;

template <class T>
bool holds(const Index::Item& item) {
  return std::holds_alternative<T>(item.value);
}

/// What an index takes from an array.
struct Selection {
  /// For each axis, the range that a slice or an integer takes. The others are whole.
  ir::Slice ranges;
  /// The axes that arrays index, and those arrays, which broadcast to `batch`.
  Dims array_axes;
  Arrays arrays;
  Shape batch;
  /// The extents of the slices and new axes, and where among them NumPy puts the batch.
  Shape rest;
  int batch_position = 0;

  Shape shape() const { return ir::pick(ir::join(batch, rest), order()); }

  /// The transposition from the batch and then the rest to NumPy's order.
  Dims order() const {
    const int end_of_front = batch.size() + batch_position;
    return ir::join(ir::join(Dims::range(batch.size(), end_of_front), Dims::range(0, batch.size())),
                    Dims::range(end_of_front, batch.size() + rest.size()));
  }

  Shape window() const { return with_unit_axes(ranges.shape, array_axes); }
};

const Array* mask_in(const Index::Item& item) {
  const Array* array = std::get_if<Array>(&item.value);
  return array && array->dtype(current_site().location) == bool_ ? array : nullptr;
}

int axes_taken_by(const Index::Item& item) {
  if (const Array* mask = mask_in(item)) return mask->ndim();
  return holds<Ellipsis>(item) || holds<None>(item) ? 0 : 1;
}

/// For each axis of a mask, the coordinates of its true elements.
Arrays true_coordinates(const Array& mask) {
  std::vector<bool> flags;
  try {
    flags = mask.to_vector<bool>();
  } catch (const Error&) {
    if (!is_tracer(mask)) throw;
    fail("the shape of the result would depend on the traced mask {}; use where() instead",
         format_as(mask.type()));
  }
  const Dims strides = ir::strides_of(mask.shape());
  Arrays coordinates;
  for (int axis = 0; axis < mask.ndim(); ++axis) {
    std::vector<std::int64_t> along;
    for (std::int64_t i = 0; i < std::ssize(flags); ++i) {
      if (flags[i]) along.push_back(i / strides[axis] % mask.shape()[axis]);
    }
    coordinates.push_back(array(along));
  }
  return coordinates;
}

/// Walks the items of an index, with the axis that the next one applies to.
class Resolver {
 public:
  explicit Resolver(const ir::Type& type) : type_(type) {
    selection_.ranges = {Dims::filled(type.rank(), 0), Dims::filled(type.rank(), 1), type.shape};
  }

  Selection resolve(const Items& items) && {
    int taken = 0;
    for (const Index::Item& item : items) taken += axes_taken_by(item);
    if (taken > type_.rank()) {
      fail("{} has {} axes, too few for {} indices", format_as(type_), type_.rank(), taken);
    }
    if (std::count_if(items.begin(), items.end(), holds<Ellipsis>) > 1) {
      fail("an index can have only one ellipsis");
    }
    spare_axes_ = type_.rank() - taken;

    // Arrays, and the integers among them, put their batch where they stand if they stand together,
    // and else in front.
    int groups = 0;
    bool in_group = false;
    for (const Index::Item& item : items) {
      const bool picks = holds<Array>(item) || holds<std::int64_t>(item);
      if (picks && !in_group)
        selection_.batch_position = ++groups == 1 ? selection_.rest.size() : 0;
      in_group = picks;
      std::visit([this](const auto& value) { take(value); }, item.value);
    }
    take(Ellipsis());
    return std::move(selection_);
  }

 private:
  std::int64_t extent() const { return type_.shape[axis_]; }

  void take_range(std::int64_t start, std::int64_t step, std::int64_t count) {
    selection_.ranges.start[axis_] = start;
    selection_.ranges.step[axis_] = count > 1 ? step : 1;
    selection_.ranges.shape[axis_++] = count;
  }

  void take(None /*newaxis*/) { selection_.rest.push_back(1); }

  void take(Ellipsis /*rest*/) {
    for (; spare_axes_ > 0; --spare_axes_) take(slice());
  }

  void take(std::int64_t position) {
    if (position < -extent() || position >= extent()) {
      fail("index {} is out of range for axis {} of {}", position, axis_, format_as(type_));
    }
    take_range(position < 0 ? position + extent() : position, 1, 1);
  }

  void take(const IndexSlice& range) {
    const std::int64_t step = std::clamp(range.step.value_or(1), -extent() - 1, extent() + 1);
    if (step == 0) fail("the step of a slice cannot be 0");
    const std::int64_t least = step > 0 ? 0 : -1, greatest = least + extent();
    const auto bound = [&](const OptionalInteger& given, bool is_low) {
      if (!given) return is_low ? least : greatest;
      return std::clamp(*given < 0 ? *given + extent() : *given, least, greatest);
    };
    const std::int64_t start = bound(range.start, step > 0), stop = bound(range.stop, step < 0);
    const std::int64_t distance = std::max<std::int64_t>(step > 0 ? stop - start : start - stop, 0);
    selection_.rest.push_back(ir::ceil_div(distance, std::abs(step)));
    take_range(start, step, selection_.rest.back());
  }

  void take(const Array& positions) {
    if (positions.dtype() != bool_) return take_positions(wrap_negative(positions, extent()));
    const Shape& shape = positions.shape();
    if (shape.empty() || shape != ir::subrange(type_.shape, axis_, axis_ + shape.size())) {
      fail("the mask {} does not match {} from axis {} on", format_as(positions.type()),
           format_as(type_), axis_);
    }
    for (const Array& coordinates : true_coordinates(positions)) take_positions(coordinates);
  }

  void take_positions(const Array& positions) {
    selection_.batch = broadcast_shape({positions.dtype(), selection_.batch}, positions.type());
    selection_.array_axes.push_back(axis_++);
    selection_.arrays.push_back(positions);
  }

  const ir::Type& type_;
  Selection selection_;
  int axis_ = 0;
  int spare_axes_ = 0;
};

/// The elements as [batch..., window...]. Beside an array, a range of consecutive elements is a
/// window at a constant start. Slicing first would copy it from every row, read or not.
Array gather_selection(const Array& x, const Selection& selection) {
  if (selection.arrays.empty()) return strict::slice(x, selection.ranges);
  ir::Slice strided = selection.ranges;
  ir::Windows windows{{}, selection.window(), true};
  Arrays indices;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const std::int64_t extent = x.shape()[axis];
    if (const int i = ir::position(selection.array_axes, axis); i >= 0) {
      indices.push_back(selection.arrays[i]);
    } else if (strided.step[axis] == 1 && strided.shape[axis] != extent) {
      indices.push_back(scalar_of(std::exchange(strided.start[axis], 0), index_dtype(extent)));
      strided.shape[axis] = extent;
    } else {
      continue;
    }
    windows.axes.push_back(axis);
  }
  return strict::gather(strict::slice(x, strided), indices, windows);
}

/// `values`, which NumPy lets have extra leading axes of extent 1, as [batch..., window...].
Array arrange_values(const Array& values, const Selection& selection) {
  const Shape shape = selection.shape();
  Shape own = values.shape();
  while (own.size() > shape.size() && own[0] == 1) own = ir::drop(own, 0);
  check_broadcasts_to({values.dtype(), own}, shape);
  const Array spread = strict::broadcast(strict::reshape(values, own), shape);
  return strict::reshape(strict::transpose(spread, ir::inverse_permutation(selection.order())),
                         ir::join(selection.batch, selection.window()));
}

/// Scatters `values`, shaped [batch..., window...]. A range of consecutive elements is a window at
/// a constant start. A strided range cannot be, so it joins the batch, with an index for each
/// element.
Array scatter_selection(const ir::PrimitiveWith<ir::Windows>& update, const Array& x, Array values,
                        const Selection& selection, bool clamp) {
  const ir::Slice& ranges = selection.ranges;
  Dims strided;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (ranges.step[axis] != 1) strided.push_back(axis);
  }
  ir::Windows windows{{}, with_unit_axes(selection.window(), strided), clamp};
  Arrays indices;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const DType dtype = index_dtype(x.shape()[axis]);
    if (const int i = ir::position(selection.array_axes, axis); i >= 0) {
      const Array& positions = selection.arrays[i];
      indices.push_back(
          positions.reshape(ir::join(positions.shape(), Dims::filled(strided.size(), 1))));
    } else if (const int j = ir::position(strided, axis); j >= 0) {
      const Array steps = positions_along(j, strided.size(), ranges.shape[axis], dtype);
      indices.push_back(steps * ranges.step[axis] + ranges.start[axis]);
    } else if (ranges.shape[axis] != x.shape()[axis]) {
      indices.push_back(scalar_of(ranges.start[axis], dtype));
    } else {
      continue;
    }
    windows.axes.push_back(axis);
  }
  const int batch_rank = selection.batch.size();
  for (int j = 0; j < strided.size(); ++j) {
    values = strict::move_axis(values, batch_rank + static_cast<int>(strided[j]), batch_rank + j);
  }
  const Shape batch = ir::join(selection.batch, ir::pick(ranges.shape, strided));
  return strict::scatter(update, x, values.reshape(ir::join(batch, windows.window)), indices,
                         windows);
}

/// A weak array takes the dtype of stronger values, as it would in a sum.
Array yielding_to(const Array& values, const Array& x) {
  if (!x.is_weak()) return x;
  const Promotion promotion = Promotion().add(x).add(values);
  return promotion.mark(promotion.convert(x));
}

Array updated(const char* name, const ir::PrimitiveWith<ir::Windows>& update, const Array& x,
              const Index& index, const Array& values, const UpdateOptions& options) {
  return public_call(name, index.location(), [&]() -> Array {
    const bool clamp = choose("mode", options.mode, {"drop", "clip"}) == 1;
    const Selection selection = Resolver(x.type()).resolve(index.items());
    const auto [target, converted] = promote_for_update(yielding_to(values, x), values);
    const Array arranged = arrange_values(converted, selection);
    if (x.size() == 0 || arranged.size() == 0) return unborrowed(target);
    return weak_like(scatter_selection(update, target, arranged, selection, clamp), target);
  });
}

}  // namespace

Array Array::operator[](const Index& index) const {
  return public_call("index", index.location(), [&]() -> Array {
    const Selection selection = Resolver(type(index.location())).resolve(index.items());
    const Shape extents = ir::join(selection.batch, selection.rest);
    if (ir::contains(extents, 0)) return weak_like(zeros_of({dtype(), selection.shape()}), *this);
    if (size() == 0) fail("cannot gather from an empty axis of {}", format_as(type()));
    const Array windows = gather_selection(*this, selection);
    return weak_like(strict::transpose(strict::reshape(windows, extents), selection.order()),
                     *this);
  });
}

Updater Array::at(const Index& index) const { return {Operand(*this, index.location()), index}; }

Array Updater::set(Operand values, const UpdateOptions& options) const {
  return updated("at.set", ir::kScatterSet, array_, index_, values, options);
}

Array Updater::add(Operand values, const UpdateOptions& options) const {
  const auto& update = array_.dtype() == bool_ ? ir::kScatterMax : ir::kScatterAdd;
  return updated("at.add", update, array_, index_, values, options);
}

Array Updater::multiply(Operand values, const UpdateOptions& options) const {
  const auto& update = array_.dtype() == bool_ ? ir::kScatterMin : ir::kScatterMul;
  return updated("at.multiply", update, array_, index_, values, options);
}

Array Updater::min(Operand values, const UpdateOptions& options) const {
  return updated("at.min", ir::kScatterMin, array_, index_, values, options);
}

Array Updater::max(Operand values, const UpdateOptions& options) const {
  return updated("at.max", ir::kScatterMax, array_, index_, values, options);
}

Index::Item::Item(detail::IndexSlice range) : value(range) {}
Index::Item::Item(detail::Ellipsis rest) : value(rest) {}
Index::Item::Item(None axis) : value(axis) {}

Index::Index(std::initializer_list<Item> items, Location location)
    : items_(items), location_(location) {}
Index::Index(std::vector<Item> items, Location location)
    : items_(std::move(items)), location_(location) {}

Updater::Updater(Array array, Index index) : array_(std::move(array)), index_(std::move(index)) {}

}  // namespace weft
