#include "weft/transforms/checking/samples.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/evaluate.h"

namespace weft::detail {
namespace {

/// How many floats there are from 1 to 2.
std::uint64_t values_per_octave(DType dtype) {
  return std::uint64_t{1} << traits_of(dtype).fraction_bits;
}

}  // namespace

/// `value` takes the position among the elements of all participants.
template <class Value>
Array Samples::filled(const ir::Type& type, const Value& value) const {
  const Shape shape = ir::inserted(type.shape, 0, participants_);
  const ir::Type wide{f64, shape}, narrow{type.dtype, shape};
  std::vector<double> numbers(wide.size()), storage(wide.size());
  for (std::int64_t i = 0; i < std::ssize(numbers); ++i) numbers[i] = value(i);
  ir::convert_elements({wide, numbers.data()}, {narrow, storage.data()});
  return copy_from_host(narrow, storage.data());
}

double Samples::draw(DType dtype, Signs signs) {
  const bool is_negative = signs == Signs::kMixed ? engine_() % 2 == 0 : signs == Signs::kNegative;
  if (dtype == bool_) return is_negative ? 0 : 1;
  const double sign = is_negative && !is_unsigned_integer(dtype) ? -1 : 1;
  if (!is_float(dtype)) {
    return sign * static_cast<double>(1 + engine_() % (itemsize(dtype) < 4 ? 100 : 10'000));
  }
  const std::uint64_t steps =
      std::bit_floor(std::clamp<std::uint64_t>(values_per_octave(dtype) / participants_, 4, 4096));
  return sign * (0.5 + static_cast<double>(engine_() % steps) / static_cast<double>(steps));
}

Arrays Samples::with_signs(std::span<const ir::Type> types, Signs signs) {
  return each(types, [&](const ir::Type& type) {
    return filled(type, [&](std::int64_t /*position*/) { return draw(type.dtype, signs); });
  });
}

Arrays Samples::with_extremes(std::span<const ir::Type> types, Extreme extreme,
                              std::int64_t first) {
  const bool is_greatest = extreme == Extreme::kGreatest;
  return each(types, [&](const ir::Type& type) {
    const std::int64_t size = type.size();
    return filled(type, [&](std::int64_t position) -> double {
      const bool is_extreme = position / size == (first + position % size) % participants_;
      if (is_float(type.dtype)) {
        return !is_extreme ? draw(type.dtype, Signs::kMixed) : is_greatest ? 2 : -2;
      }
      // An extreme integer alone has its upper bits set, or clear, for the sake of `|` and `&`.
      const bool is_high = is_extreme == is_greatest;
      if (type.dtype == bool_) return is_high ? 1 : 0;
      return static_cast<double>((is_high ? 120 : 0) + engine_() % 8);
    });
  });
}

Arrays Samples::without_ties(std::span<const ir::Type> types) {
  return each(types, [&](const ir::Type& type) {
    if (!is_float(type.dtype)) return with_signs({&type, 1}, Signs::kMixed)[0];
    std::vector<double> order(type.size() * participants_);
    std::iota(order.begin(), order.end(), 0.0);
    std::ranges::shuffle(order, engine_);
    const auto steps = static_cast<double>(values_per_octave(type.dtype));
    const auto count = static_cast<double>(order.size());
    return filled(type, [&](std::int64_t position) {
      return 0.5 + std::floor(order[position] * steps / count) / steps;
    });
  });
}

bool Samples::has_enough_values(const ir::Type& type) const {
  const auto count = static_cast<std::uint64_t>(type.size() * participants_);
  return !is_float(type.dtype) || count <= values_per_octave(type.dtype);
}

}  // namespace weft::detail
