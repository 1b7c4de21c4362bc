#include <algorithm>
#include <cmath>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/core/placement.h"
#include "weft/core/storage.h"
#include "weft/runtime/transfer.h"

namespace weft {

using namespace detail;

namespace {

ir::Type type_of(const HostElements& elements, const Shape* shape) {
  ir::Type type{elements.dtype, elements.count};
  if (shape) type.shape = infer_shape(*shape, type);
  return type;
}

/// The dtype of an array that is made from bare numbers of this dtype.
DType default_dtype(DType dtype) {
  return is_inexact(dtype) ? single_of(dtype) : is_integer(dtype) ? i32 : dtype;
}

Array filled(const Shape& shape, const Array& value) {
  check_shape(shape);
  check_broadcasts_to(value.type(), shape);
  return unborrowed(strict::broadcast(value, shape));
}

/// A number in the dtype that was asked for, or else in the default f32.
Array number_in(int number, std::optional<DType> dtype) {
  return dtype ? scalar_of(number, *dtype) : to_default(number);
}

/// `make(f32)` as a default array, whose f64 value is `make(f64)`.
template <class Make>
Array made_by_default(const Make& make) {
  return made_by(make(f32), {},
                 [make](std::span<const Array> /*none*/) { return Arrays{make(f64)}; });
}

/// How many steps start before the end. A long double holds any distance between integers.
std::int64_t step_count(long double distance, long double step, bool is_exact) {
  if (step == 0) fail("the step cannot be 0");
  // As in NumPy, floats divide in f64: there arange(0, 1, 0.1) has 10 elements.
  const long double steps =
      is_exact ? distance / step : static_cast<double>(distance) / static_cast<double>(step);
  if (!(steps < 0x1p60L)) fail("the range has no end, or too many elements");
  return steps > 0 ? static_cast<std::int64_t>(std::ceil(steps)) : 0;
}

/// start, start + step, ..., computed in `dtype`.
template <Number T>
Array progression(T start, T step, std::int64_t count, DType dtype) {
  Array values = strict::iota(dtype, count, 0);
  if (step != 1) values *= scalar_of(step, dtype);
  if (start != 0) values += scalar_of(start, dtype);
  return values;
}

Array integer_range(std::int64_t start, std::int64_t stop, std::int64_t step, DType dtype) {
  const std::int64_t count = step_count(static_cast<long double>(stop) - start, step, true);
  if (count > 0) {
    check_fits(ir::Scalar::of(start), dtype);
    check_fits(ir::Scalar::of(static_cast<std::int64_t>(start + __int128{count - 1} * step)),
               dtype);
  }
  const DType wide = start == 0 && step == 1 ? index_dtype(count) : i64;
  const DType exact = is_integer(dtype) ? dtype : wide;
  return strict::convert(progression(start, step, count, exact), dtype);
}

Array float_range(double start, double stop, double step, DType dtype) {
  const std::int64_t count = step_count(stop - start, step, false);
  if (start == 0 && step == 1) return integer_range(0, count, 1, dtype);
  return strict::convert(progression(start, step, count, f64), dtype);
}

double read_bound(const Array& bound) {
  return (is_default(bound) ? wide_value(bound).value_or(bound) : bound).item<double>();
}

/// `linspace` between f64 bounds.
Array evenly_spaced(const Array& first, const Array& last, std::int64_t count, bool has_endpoint) {
  const Shape row = broadcast_shape(first.type(), last.type());
  const std::int64_t intervals = has_endpoint ? count - 1 : count;
  const Array steps = positions_along(0, row.size() + 1, count, f64);
  const Array values = first + steps * ((last - first) / std::max<std::int64_t>(intervals, 1));
  return has_endpoint && count > 1 ? where(steps == intervals, last, values) : values;
}

/// Outside a transformation it is split as `x` is.
Array filled_like(const Array& x, const Array& value) {
  // If it is large it waits, and so is never computed when blocks take its place.
  Array whole = filled(x.shape(), value);
  const Sharding* sharding = is_eager() && is_on_mesh(x) ? sharding_of(x) : nullptr;
  if (!sharding) return whole;
  if (value.ndim() > 0) return reshard_leaf(whole, *sharding);
  const auto& layout = data_of(x)->layout;
  Array block = filled(layout->block, value);
  std::vector<SharedBuffer> shards;
  for (const Device device : layout->devices)
    shards.push_back(whole_buffer(block, runtime::memory_of(device)));
  return placed_from(whole, make_sharded(whole.type(), layout, std::move(shards)));
}

/// One part of a bound, which stays a bare number if the bound is one.
Operand part_of_bound(const Operand& bound, bool is_imaginary) {
  if (!is_bare_number(bound)) return is_imaginary ? imag(bound) : real(bound);
  const ir::Scalar& number = *literal_value(bound);
  return (is_imaginary ? number.imag() : number.real()).as<double>();
}

Array complex_linspace(const Operand& start, const Operand& stop, std::int64_t count,
                       LinspaceOptions options) {
  if (options.dtype) {
    check_keeps_imaginary_parts(is_complex(start.dtype()) ? start.type() : stop.type(),
                                *options.dtype);
    options.dtype = real_dtype(*options.dtype);
  }
  const auto part = [&](bool is_imaginary) {
    return linspace(part_of_bound(start, is_imaginary), part_of_bound(stop, is_imaginary), count,
                    options);
  };
  const Array real_part = part(false);
  return to_complex(real_part, part(true));
}

}  // namespace

Array detail::copy_elements(HostElements elements, const Shape* shape, Location location) {
  return public_call("array", location,
                     [&] { return copy_from_host(type_of(elements, shape), elements.data); });
}

Array detail::borrow_elements(HostElements elements, const Shape& shape, Location location) {
  return public_call("borrow", location,
                     [&] { return borrow_from_host(type_of(elements, &shape), elements.data); });
}

void detail::throw_not_contiguous(Location location) {
  const CallSite site("borrow", location);
  fail("the elements do not lie side by side in memory; copy them with array()");
}

Array zeros(const Shape& shape, std::optional<DType> dtype, Location location) {
  return public_call("zeros", location, [&] { return filled(shape, number_in(0, dtype)); });
}

Array ones(const Shape& shape, std::optional<DType> dtype, Location location) {
  return public_call("ones", location, [&] { return filled(shape, number_in(1, dtype)); });
}

Array full(const Shape& shape, Operand value, std::optional<DType> dtype) {
  return public_call("full", value.location(), [&]() -> Array {
    if (dtype) return filled(shape, promote_to(value, *dtype));
    if (!detail::is_bare_number(value)) return weak_like(filled(shape, value), value);
    return filled(shape, Promotion().add(value).convert(value, default_dtype(value.dtype())));
  });
}

Array full_like(Operand x, Operand value, std::optional<DType> dtype) {
  return public_call("full_like", x.location(), [&]() -> Array {
    if (dtype) return filled_like(x, promote_to(value, *dtype));
    // Only the dtype of `x` matters, so its elements need never be computed in f64.
    const Array like = is_default(x) ? to_default(0, x.dtype()) : scalar_of(0, x.dtype());
    return weak_like(filled_like(x, promote_for_update(like, value).second), x);
  });
}

Array zeros_like(Operand x) { return full_like(std::move(x), 0); }
Array zeros_like(Operand x, DType dtype) { return full_like(std::move(x), 0, dtype); }
Array ones_like(Operand x) { return full_like(std::move(x), 1); }
Array ones_like(Operand x, DType dtype) { return full_like(std::move(x), 1, dtype); }

Array arange(Operand stop, std::optional<DType> dtype) {
  const Location location = stop.location();
  return arange(Operand(0, location), std::move(stop), 1, dtype);
}

Array arange(Operand start, Operand stop, std::optional<DType> dtype) {
  return arange(std::move(start), std::move(stop), 1, dtype);
}

Array arange(Operand start, Operand stop, Operand step, std::optional<DType> dtype) {
  return public_call("arange", start.location(), [&]() -> Array {
    for (const Operand& bound : {start, stop, step}) check_real(bound);
    const Promotion bounds = Promotion(start, stop).add(step);
    const DType result =
        dtype.value_or(bounds.is_weak() ? default_dtype(bounds.dtype()) : bounds.dtype());
    if (!is_float(bounds.dtype())) {
      const auto make = [first = start.item<std::int64_t>(), end = stop.item<std::int64_t>(),
                         stride = step.item<std::int64_t>(),
                         result](std::span<const Array> /*none*/) {
        return Arrays{integer_range(first, end, stride, result)};
      };
      return is_inexact(result) ? make({}).front() : reproducible(make({}).front(), make);
    }
    const auto make = [first = read_bound(start), end = read_bound(stop),
                       stride = read_bound(step)](DType chosen) {
      return float_range(first, end, stride, chosen);
    };
    return !dtype && result == f32 && bounds.is_default() ? made_by_default(make) : make(result);
  });
}

Array linspace(Operand start, Operand stop, std::int64_t count, const LinspaceOptions& options) {
  return public_call("linspace", start.location(), [&]() -> Array {
    if (count < 0) fail("cannot make {} values", count);
    broadcast_shape(start.type(), stop.type());
    if (is_complex(start.dtype()) || is_complex(stop.dtype())) {
      return complex_linspace(start, stop, count, options);
    }
    const auto in_f64 = [count, has_endpoint = options.endpoint](std::span<const Array> ends) {
      return Arrays{evenly_spaced(ends[0].astype(f64), ends[1].astype(f64), count, has_endpoint)};
    };
    const Arrays ends{start, stop};
    if (const std::optional<DType> dtype = options.dtype) {
      const Array values = in_f64(is_double(*dtype) ? ends : each(ends, as_chosen)).front();
      return (is_inexact(*dtype) ? values : floor(values)).astype(*dtype);
    }

    const Promotion bounds(start, stop);
    const bool are_numbers = detail::is_bare_number(start) && detail::is_bare_number(stop);
    const DType dtype = are_numbers ? f32 : float_dtype(bounds.dtype());
    const auto to_f64 = [&](const Array& end) {
      return dtype == f64 ? promote_to(end, f64) : strict::convert(end, f64);
    };
    Array values = in_f64(each(ends, to_f64)).front().astype(dtype);
    if (bounds.is_default()) values = made_by(std::move(values), ends, in_f64);
    return are_numbers ? values : bounds.mark(values);
  });
}

Array linspace(Operand start, Operand stop, std::int64_t count, DType dtype) {
  return linspace(std::move(start), std::move(stop), count, {.dtype = dtype});
}

Array eye(std::int64_t size, std::optional<DType> dtype, Location location) {
  return eye(size, size, 0, dtype, location);
}

Array eye(std::int64_t rows, std::int64_t columns, std::int64_t k, std::optional<DType> dtype,
          Location location) {
  return public_call("eye", location, [&]() -> Array {
    check_shape({rows, columns});
    const auto make = [=](DType chosen) {
      return (diagonal_numbers(rows, columns) == std::clamp(k, -rows, columns)).astype(chosen);
    };
    return dtype ? make(*dtype) : made_by_default(make);
  });
}

}  // namespace weft
