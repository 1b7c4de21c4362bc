#include "tests/random/generator.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <list>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/core/trace/trace.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

namespace strict = detail::strict;

/// A value with a greater error would make any comparison pass.
constexpr double kMaxUsefulError = 0.25;

/// The thresholds that count elements. Those that count operations have steps of their own.
constexpr std::int64_t kThresholds[] = {
    lowering::kMinLibraryMatmul,
    lowering::kMaxInlineReduction,
    lowering::kMinAccumulatedRows,
    lowering::kChunkSize,
    lowering::kMaxFlatSum,
    lowering::kSumBlock,
    lowering::kMaxCachedRow,
    static_cast<std::int64_t>(lowering::kMinParallelWork),
    static_cast<std::int64_t>(lowering::kMaxInlinedWork),
    lowering::kMaxStackBuffer,
};

ir::Scalar random_element(DType dtype, Flavour flavour, Dice& dice) {
  if (dtype == bool_) return ir::Scalar::of(dice.chance(0.5));
  if (is_float(dtype)) {
    const auto quarters = static_cast<double>(dice.between(-8, 7));
    const double offset = flavour == Flavour::kSmooth ? 0.1 + 0.8 * dice.fraction() : 0;
    return ir::Scalar::of((quarters + offset) / 4);
  }
  if (dice.chance(0.9)) return ir::Scalar::of(dice.between(is_signed_integer(dtype) ? -4 : 0, 12));
  const std::uint64_t top_bit = std::uint64_t{1} << (8 * itemsize(dtype) - 1);
  return ir::Scalar::of(dice.one_of({dice.bits(), top_bit, top_bit - 1, ~std::uint64_t{0}}));
}

/// Outputs that are repeated or are inputs test how buffers are handed over.
std::vector<Value> choose_outputs(Generator& g) {
  std::vector<Value> outputs = g.leftovers();
  if (outputs.size() > 1 && g.chance(0.2)) outputs.erase(outputs.begin());
  while (outputs.empty() || g.chance(0.4)) outputs.push_back(g.pick(is_any));
  if (g.chance(0.2)) outputs.push_back(g.one_of(outputs));
  if (g.chance(0.1)) outputs.push_back(g.input(g.one_of(outputs).array.type()));
  if (g.chance(0.05)) outputs.push_back(number(1, g.dtype(is_any)));
  return g.shuffled(outputs);
}

}  // namespace

Array random_input(const ir::Type& type, Flavour flavour, Dice& dice) {
  if (is_complex(type.dtype)) {
    const Array pairs = random_input({real_dtype(type.dtype), {2 * type.size()}}, flavour, dice);
    return detail::copy_from_host(type, detail::host_data(pairs).get());
  }
  const int width = itemsize(type.dtype);
  std::vector<char> bytes(type.bytes());
  const auto put = [&](std::int64_t i, ir::Scalar number) {
    const ir::Scalar element = number.astype(type.dtype);
    std::memcpy(&bytes[i * width], &element.bits, width);
  };
  for (std::int64_t i = 0; i < type.size(); ++i) put(i, random_element(type.dtype, flavour, dice));
  // A few are enough, as one of them spoils a whole row. They often lie in a vector loop's tail.
  while (flavour == Flavour::kNonFinite && is_float(type.dtype) && type.size() > 0 &&
         dice.chance(0.55)) {
    const std::int64_t place = dice.chance(0.25) ? type.size() - 1 : dice.below(type.size());
    put(place, ir::Scalar::of(dice.one_of({NAN, NAN, INFINITY, -INFINITY})));
  }
  return detail::copy_from_host(type, bytes.data());
}

RandomProgram random_program(std::uint64_t seed, Flavour flavour, int max_steps,
                             const Mapping& mapping, const Extensions& extensions) {
  Generator g(seed, flavour, mapping, extensions);
  std::list<detail::AxisScope> scopes;
  for (const detail::NamedAxis& axis : mapping.axes) scopes.emplace_back(axis.name, axis.size);
  std::vector<double> tolerances;
  const auto generate = [&](std::span<const Array> /*no_inputs*/) {
    if (flavour == Flavour::kPatterns) start_with_pattern(g, seed);
    g.take_steps(
        std::min(max_steps, static_cast<int>(g.between(2, g.chance(0.1) ? kMaxSteps : 16))));
    detail::Arrays outputs;
    for (const Value& output : choose_outputs(g)) {
      outputs.push_back(output.array);
      tolerances.push_back(output.bounds.error);
    }
    return outputs;
  };
  const auto interpreted = [&](std::span<const Array> none) {
    return extensions.interpreter ? extensions.interpreter->run_flat(generate, {}) : generate(none);
  };
  // The arrays that a trace meets become the inputs of its program.
  auto [program, inputs] = detail::trace("the generator", interpreted, {});
  return {flavour, std::move(program), std::move(inputs), std::move(tolerances), g.log()};
}

Generator::Generator(std::uint64_t seed, Flavour flavour, Mapping mapping, Extensions extensions)
    : Dice(seed), flavour_(flavour), mapping_(std::move(mapping)), extensions_(extensions) {
  if (!is_smooth()) main_float_ = one_of({f32, f32, f32, f32, f32, f64, f64, f16, bf16});
  choose_extents(seed);
}

void Generator::choose_extents(std::uint64_t seed) {
  extents_ = {between(1, 3), between(2, 5), between(2, 9)};
  if (chance(0.1)) extents_.push_back(0);
  // Vectors have 2 to 64 lanes, depending on the dtype and the machine.
  for (int i = 0; i < 2; ++i) extents_.push_back(one_of({4, 8, 16, 32, 64}) + between(-1, 1));
  max_size_ = is_smooth() ? 300 : 3000;
  if (is_smooth() || seed % 3 != 0) return;

  // Consecutive large programs go through the thresholds: just below, at, and just above each.
  const auto turn = static_cast<std::int64_t>(seed / 3 % (3 * std::size(kThresholds)));
  const std::int64_t threshold = kThresholds[turn / 3];
  const std::int64_t side = turn % 3 - 1;
  const std::int64_t length = threshold + side;
  const std::int64_t few = threshold < 1000 ? one_of({17, 65, 130}) : between(2, 5);
  const std::int64_t factor = one_of({8, 17, 63, 64, 65, 128});
  const std::int64_t rest = std::max<std::int64_t>(1, threshold / factor + side);
  large_shapes_ = {{length},       {length, few},     {few, length},     {factor, rest},
                   {rest, factor}, {2, factor, rest}, {rest, 3, factor}, {2 * length + 1}};
  max_size_ = std::max<std::int64_t>(2 * few * length, 20'000);
}

DType Generator::dtype(Kind kind) {
  if (kind(c64)) return is_smooth() || chance(0.3) ? c128 : complex_dtype(main_float_);
  if (kind(main_float_) && chance(0.65)) return main_float_;
  if (kind(i32) && chance(0.3)) return i32;
  while (true) {
    const auto any = static_cast<DType>(below(static_cast<int>(f64) + 1));
    if (kind(any)) return is_smooth() && is_float(any) ? f64 : any;
  }
}

Shape Generator::shape(std::int64_t multiple) {
  while (true) {
    Shape shape;
    if (!large_shapes_.empty() && chance(0.7)) {
      shape = one_of(large_shapes_);
    } else {
      for (int rank = one_of({0, 1, 1, 2, 2, 2, 2, 3, 3, 4}); rank > 0; --rank) {
        shape.push_back(extent());
      }
    }
    if (shape.empty() || fits(ir::join(shape, {multiple}))) return shape;
  }
}

bool Generator::fits(const Shape& shape) const {
  // An empty array must also fit once its empty axis is reduced or padded.
  std::int64_t size = 1;
  for (const std::int64_t extent : shape) size *= std::max<std::int64_t>(extent, 1);
  return size <= max_size_ && shape.size() <= 6;
}

void Generator::make_room(const Shape& shape) {
  max_size_ = std::max(max_size_, 2 * ir::product(shape));
}

Value Generator::input(const ir::Type& type) {
  const Bounds floats =
      is_complex(type.dtype) ? Bounds{3, 0, 0} : Bounds{2, 0, is_smooth() ? 0 : 0.25};
  const Value value{given(random_input(type, flavour_, *this)),
                    is_inexact(type.dtype) ? floats : Bounds()};
  entries_.push_back({value, true});
  return value;
}

Array Generator::given(const Array& x) const {
  return extensions_.interpreter ? extensions_.interpreter->wrap(x) : x;
}

bool Generator::has_precision(const Value& x, Precision precision) const {
  // A product with infinity jumps where the other factor is 0.
  if (precision == kExact || !is_finite()) return x.bounds.is_exact();
  return x.bounds.error <= kMaxUsefulError * std::max(1.0, x.bounds.limit / 64);
}

bool Generator::converts(const Value& x, DType dtype, Precision precision) const {
  if (is_complex(x.dtype()) && !is_complex(dtype)) return false;
  return has_precision(x, is_inexact(dtype) ? precision : kExact);
}

const Value* Generator::find(const Test& test, double chance_of_latest) {
  std::vector<Entry*> matches;
  for (Entry& entry : entries_) {
    if (test(entry.value)) matches.push_back(&entry);
  }
  if (matches.empty()) return nullptr;
  Entry* entry = chance(chance_of_latest) ? matches.back() : one_of(matches);
  entry->is_used = true;
  return &entry->value;
}

Value Generator::tamed(const Value& x) {
  if (!is_inexact(x.dtype()) || x.bounds.limit <= kLimit) return x;
  if (is_complex(x.dtype())) return squeezed(x, 0, kLimit);
  // Terms of either sign cancel, so a large limit overstates: most sums are near its root.
  const Value typical = scaled(x, 1 / power_of_two_above(std::sqrt(x.bounds.limit / 4)));
  if (x.bounds.is_exact() || chance(0.5)) return clipped(typical, 4);
  const Array bent = chance(0.5) ? sin(typical.array) : tanh(typical.array);
  return {bent, rounded({1, typical.bounds.error, 0}, x.dtype(), itemsize(x.dtype()) > 2 ? 8 : 2)};
}

Value Generator::pick(Kind kind, Precision precision) {
  const auto suits = [&](const Value& x) { return kind(x.dtype()) && has_precision(x, precision); };
  const Value* found = chance(0.92) ? find(suits) : nullptr;
  return found ? tamed(*found) : input({dtype(kind), shape()});
}

Value Generator::pick_filled(Kind kind, Precision precision) {
  const auto is_filled = [](const Shape& shape) {
    return !shape.empty() && ir::product(shape) > 0;
  };
  const Value* found = find([&](const Value& x) {
    return kind(x.dtype()) && has_precision(x, precision) && is_filled(x.shape());
  });
  if (found && chance(0.92)) return tamed(*found);
  Shape filled;
  while (!is_filled(filled)) filled = shape();
  return input({dtype(kind), filled});
}

Value Generator::reshaped_to_fit(const Value& x, const Shape& shape) {
  const std::int64_t size = ir::product(shape);
  if (x.size() == size) return x.moved_to(strict::reshape(x.array, shape));
  if (x.size() == 0) return input({x.dtype(), shape});
  if (ir::broadcast_shapes(x.shape(), shape) == shape) {
    return x.moved_to(strict::broadcast(x.array, shape));
  }
  const Array repeated =
      tile(ravel(x.array), std::max<std::int64_t>(1, ir::ceil_div(size, x.size())));
  const std::int64_t start = between(0, repeated.size() - size);
  return x.moved_to(strict::reshape(strict::slice_axis(repeated, 0, start, size), shape));
}

Value Generator::pick(const ir::Type& type, Precision precision) {
  const bool any_dtype = chance(0.3);
  const bool any_shape = chance(0.12);
  const Value* found = chance(0.1) ? nullptr
                                   : find(
                                         [&](const Value& x) {
                                           return (any_dtype || x.dtype() == type.dtype) &&
                                                  (any_shape || x.shape() == type.shape) &&
                                                  converts(x, type.dtype, precision);
                                         },
                                         0.2);
  return found ? reshaped_to_fit(converted(tamed(*found), type.dtype), type.shape) : input(type);
}

Value Generator::pick_broadcastable(const ir::Type& type, Precision precision) {
  if (chance(0.15)) {
    const double value = static_cast<double>(between(-8, 8)) / (is_float(type.dtype) ? 4 : 1);
    return number(value, type.dtype);
  }
  if (chance(0.6)) return pick(type, precision);
  Shape shape = ir::subrange(type.shape, below(type.rank() + 1), type.rank());
  if (chance(0.5)) shape = type.shape;
  for (std::int64_t& extent : shape) extent = chance(0.4) ? 1 : extent;
  return pick({type.dtype, shape}, precision);
}

Value Generator::pick_latest(const ir::Type& type, Precision precision) {
  const bool any_shape = chance(0.3);
  const Value* found = find(
      [&](const Value& x) {
        return (any_shape || x.shape() == type.shape) && converts(x, type.dtype, precision);
      },
      0.85);
  return found ? reshaped_to_fit(converted(tamed(*found), type.dtype), type.shape) : input(type);
}

void Generator::keep(const Value& value) {
  const double greatest = value.dtype() == f16 ? 3e4 : 1e30;
  if (value.bounds.limit <= greatest && fits(value.shape())) entries_.push_back({value});
}

void Generator::take_steps(int count) {
  static const std::vector<void (*)(Generator&)> kWeighted = [] {
    std::vector<void (*)(Generator&)> all;
    for (const auto steps :
         {elementwise_steps(), array_steps(), control_steps(), library_steps()}) {
      for (const Step& step : steps) all.insert(all.end(), step.weight, step.take);
    }
    return all;
  }();
  const bool may_communicate = !mapping_.axes.empty() && (depth_ == 0 || mapping_.is_in_step);
  for (int i = 0; i < count; ++i) {
    if (extensions_.are_used && chance(0.3)) take_extension_step(*this);
    if (extensions_.draws_complex) take_complex_step(*this);
    (may_communicate && chance(0.35) ? take_collective_step : one_of(kWeighted))(*this);
  }
}

Array Generator::steering(const Array& x) const {
  if (!mapping_.is_in_step) return x;
  Array uniform = x;
  for (const detail::NamedAxis& axis : mapping_.axes) uniform = pmax(uniform, axis.name);
  return uniform;
}

void Generator::nest(const std::function<void()>& body) {
  const std::size_t outer_start = std::exchange(scope_start_, entries_.size());
  ++depth_;
  body();
  --depth_;
  entries_.resize(std::exchange(scope_start_, outer_start));
}

std::vector<Value> Generator::leftovers() const {
  std::vector<Value> values;
  for (const Entry& entry : std::span(entries_).subspan(scope_start_)) {
    if (!entry.is_used) values.push_back(entry.value);
  }
  return values;
}

}  // namespace weft::testing
