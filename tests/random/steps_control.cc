// Steps with nested programs, whose bodies take steps of their own, and steps with effects.

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

#include "tests/random/generator.h"
#include "weft/core/ops/internal.h"

namespace weft::testing {
namespace {

using detail::Arrays;
using Values = std::vector<Value>;

constexpr int kMaxTrips = 4;

bool may_nest(Generator& g) { return g.depth() < 2 || (g.depth() == 2 && g.chance(0.3)); }

Arrays arrays_of(const Values& values) {
  Arrays arrays;
  for (const Value& value : values) arrays.push_back(value.array);
  return arrays;
}

Values pick_some(Generator& g, int least, int most) {
  Values values;
  for (auto count = g.between(least, most); count > 0; --count) values.push_back(g.pick(is_any));
  return values;
}

/// Keeps each array, with the bounds of the corresponding value.
void keep_all(Generator& g, const Arrays& arrays, const Values& like) {
  for (std::size_t i = 0; i < arrays.size(); ++i) g.keep(like[i].moved_to(arrays[i]));
}

/// A scalar integer that depends on the data, from 0 to `count` - 1.
Array any_index(Generator& g, int count) { return g.steering(g.pick({i32, {}}).array) % count; }

// Calls and branches.

void call(Generator& g) {
  if (!may_nest(g)) return;
  const Values arguments = pick_some(g, 0, 2);
  Values results;
  const auto body = [&](const Arrays& parameters) {
    g.nest([&] {
      keep_all(g, parameters, arguments);
      g.take_steps(g.below(5) + 1);
      results = g.leftovers();
    });
    return arrays_of(results);
  };
  const Arrays arrays =
      g.chance(0.5) ? jit(body)(arrays_of(arguments)) : checkpoint(body)(arrays_of(arguments));
  keep_all(g, arrays, results);
}

void branch(Generator& g) {
  if (!may_nest(g)) return;
  const Values arguments = pick_some(g, 1, 3);
  Values results = g.chance(0.6) ? arguments : pick_some(g, 1, 2);
  for (Value& result : results) result.bounds = {};
  const auto body = [&](const Arrays& parameters) {
    Arrays arrays;
    g.nest([&] {
      keep_all(g, parameters, arguments);
      g.take_steps(g.below(4));
      for (Value& result : results) {
        const Value value = g.pick_latest(result.array.type());
        result.bounds = either(result.bounds, value.bounds);
        arrays.push_back(value.array);
      }
    });
    return arrays;
  };
  const Arrays arrays =
      g.chance(0.6)
          ? cond(g.steering(g.pick({bool_, {}}).array), body, body, arrays_of(arguments))
          : switch_case(any_index(g, 5) - 1, std::tuple(body, body, body), arrays_of(arguments));
  keep_all(g, arrays, results);
}

// Loops.

/// The state of a loop. Its bounds must hold after any number of trips, so they are fixed first,
/// and each new state is made to meet them.
class Carry {
 public:
  explicit Carry(Generator& g) : g_(g), state_(pick_some(g, 1, 3)) {
    if (g.chance(0.3)) state_.push_back(g.pick(state_.front().array.type()));
    for (Value& x : state_) {
      if (!is_float(x.dtype())) continue;
      const bool stays_exact = x.bounds.is_exact() && x.bounds.grain >= 0.25 && g.chance(0.5);
      const double rounding = spacing(g.is_smooth() ? f64 : x.dtype() == f64 ? f32 : x.dtype());
      const double error = std::max(x.bounds.error, std::min(4096 * rounding, 0.125));
      x.bounds =
          stays_exact ? Bounds{Generator::kLimit, 0, 0.25} : Bounds{Generator::kLimit, error, 0};
    }
  }

  Arrays initial() const { return arrays_of(state_); }
  void keep(const Arrays& arrays) const { keep_all(g_, arrays, state_); }

  /// Takes the steps of one trip. Call it inside `nest`.
  Arrays advance(const Arrays& current) const {
    keep(current);
    g_.take_steps(g_.below(5) + 1);
    Arrays next;
    for (std::size_t i = 0; i < state_.size(); ++i) {
      const Value own = state_[i].moved_to(current[i]);
      const Precision precision = own.bounds.is_exact() ? kExact : kAnyPrecision;
      Value value = g_.pick_latest(own.array.type(), precision);
      if (is_numeric(own.dtype()) && g_.chance(0.4)) value = combine(ir::kSub, value, own);
      next.push_back(is_float(own.dtype()) ? settled(value, own) : value.array);
    }
    return next;
  }

 private:
  /// `x` within the bounds of `own`. If rounding has spoilt an exact state, that stays as it was.
  static Array settled(Value x, const Value& own) {
    if (own.bounds.is_exact()) {
      if (!x.bounds.is_exact()) return own.array;
      if (x.bounds.grain < own.bounds.grain) x.array = floor(x.array * 4) / 4;
    } else if (x.bounds.error > own.bounds.error) {
      x = scaled(x, 0.5 / power_of_two_above(x.bounds.error / own.bounds.error));
    }
    return x.bounds.limit > own.bounds.limit ? clipped(x, own.bounds.limit).array : x.array;
  }

  Generator& g_;
  Values state_;
};

void scan_rows(Generator& g) {
  if (!may_nest(g)) return;
  const Carry carry(g);
  const int length = g.one_of({0, 1, 2, 3, 3, kMaxTrips, g.depth() == 0 ? 9 : 2});
  Values xs, ys;
  for (const Array& like : carry.initial()) {
    const Shape shape = ir::inserted(g.chance(0.7) ? like.shape() : g.shape(), 0, length);
    if (g.fits(shape) && g.chance(0.5)) xs.push_back(g.pick({like.dtype(), shape}));
  }
  const auto body = [&](const Arrays& state, const Arrays& rows) {
    Arrays next;
    g.nest([&] {
      keep_all(g, rows, xs);
      next = carry.advance(state);
      ys = g.leftovers();
    });
    return std::pair(next, arrays_of(ys));
  };
  const auto [last, stacked] =
      scan(body, carry.initial(), arrays_of(xs), {.length = length, .reverse = g.chance(0.3)});
  keep_all(g, stacked, ys);
  carry.keep(last);
}

void loop(Generator& g) {
  if (!may_nest(g)) return;
  const Carry carry(g);
  const Array trips = g.chance(0.6) ? any_index(g, kMaxTrips + 1) : Array(g.below(kMaxTrips + 1));
  LoopOptions options;
  if (g.is_smooth() || g.chance(0.3)) options.max_steps = kMaxTrips;
  const auto body = [&](const Array& trip, const Arrays& state) {
    Arrays next;
    g.nest([&] {
      g.keep({detail::with_weakness(trip.astype(i32), false)});
      next = carry.advance(state);
    });
    return next;
  };
  if (g.chance(0.5)) return carry.keep(fori_loop(0, trips, body, carry.initial(), options));

  using State = std::pair<Array, Arrays>;
  const auto test = [&](const State& state) { return state.first < trips; };
  const auto counted = [&](const State& state) {
    return State(state.first + 1, body(state.first, state.second));
  };
  carry.keep(while_loop(test, counted, State(zeros({}, i32), carry.initial()), options).second);
}

// Effects.

/// Logs a number that depends on each element and its place, so the order of effects is checked.
void log_checksum(Generator& g) {
  if (!g.mapping().axes.empty()) return;  // Devices would log in any order.
  const Array x = g.pick(is_any, kExact).array.astype(f64);
  using Function = std::function<void(std::span<const ir::View>)>;
  const auto append = std::make_shared<const Function>([log = g.log()](auto views) {
    double checksum = 0;
    for (std::int64_t i = 0; i < views[0].type.size(); ++i) {
      checksum += static_cast<double>(i + 1) * views[0].template as<double>()[i];
    }
    log->push_back(checksum);
  });
  detail::bind_all(ir::kCallback({{"log_checksum", append}}), {&x, 1});
}

void check_no_nan(Generator& g) {
  if (!g.is_finite()) return;
  const Array is_number = !isnan(g.pick(is_float).array);
  detail::bind_all(ir::kCheck({"a random program has made a NaN"}), {&is_number, 1});
}

constexpr Step kSteps[] = {
    {6, call}, {9, branch}, {10, scan_rows}, {9, loop}, {3, log_checksum}, {1, check_no_nan},
};

}  // namespace

std::span<const Step> control_steps() { return kSteps; }

}  // namespace weft::testing
