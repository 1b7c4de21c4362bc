// cvt, between any two integer or float types.
#include <cmath>
#include <limits>

#include "tools/gpu_simulator/ptx/floats.h"
#include "tools/gpu_simulator/ptx/lanes.h"

namespace gpu_simulator::ptx {
namespace {

Bits largest(Type type) { return ~Bits{0} >> (64 - type.bits + (type.is_signed() ? 1 : 0)); }

Reg integer_to_integer(Instruction& in, Builder& b, Type to, Type from, Reg value) {
  if (!in.take("sat")) {
    if (to.bits <= from.bits) return b.compute(extension_of(to), value);
    value = b.compute(extension_of(from), value);
    const bool needs_zeros = from.is_signed() && !to.is_signed() && to.bits < 64;
    return needs_zeros ? b.compute(extension_of(to), value) : value;
  }
  const Compute clamp = lanewise([](Bits x, bool is_signed, S64 low, Bits high) -> Bits {
    const auto negative = static_cast<S64>(x);
    return is_signed && negative < 0 ? to_bits(std::max(negative, low)) : std::min(x, high);
  });
  return b.compute(clamp, b.compute(extension_of(from), value), b.literal(from.is_signed() ? 1 : 0),
                   b.literal(to.is_signed() ? ~largest(to) : 0), b.literal(largest(to)));
}

Reg round_to_integer(Builder& b, Type type, Reg value, Rounding rounding) {
  const Compute round = with_float(type, [&]<class T>(T) {
    if (rounding == Rounding::kDown) return lanewise([](T x) { return std::floor(x); });
    if (rounding == Rounding::kUp) return lanewise([](T x) { return std::ceil(x); });
    if (rounding == Rounding::kTowardZero) return lanewise([](T x) { return std::trunc(x); });
    return lanewise([](T x) { return std::nearbyint(x); });
  });
  return b.compute(round, value);
}

Reg to_double(Builder& b, Reg value) {
  return b.compute(lanewise([](float x) { return double{x}; }), value);
}

/// It always saturates. NaN gives 0, but only the top bit if either type has 64 bits.
Reg whole_float_to_integer(Builder& b, Type to, Type from, Reg value) {
  const Compute convert = with_any_integer(to, []<class T>(T) {
    return lanewise([](double x, T for_nan) -> T {
      constexpr T kLow = std::numeric_limits<T>::min(), kHigh = std::numeric_limits<T>::max();
      if (std::isnan(x)) return for_nan;
      if (x <= static_cast<double>(kLow)) return kLow;
      return x >= static_cast<double>(kHigh) ? kHigh : static_cast<T>(x);
    });
  });
  const Bits for_nan = from.bits == 64 || to.bits == 64 ? Bits{1} << (to.bits - 1) : 0;
  return b.compute(convert, from.bits == 64 ? value : to_double(b, value), b.literal(for_nan));
}

/// The result still has to be narrowed if `to` has 16 bits.
Reg integer_to_float(Builder& b, Type to, Type from, Reg value, Rounding rounding) {
  if (from.bits < 32) {
    value = b.compute(extension_of(from), value);
    from = {Type::Kind::kSigned, 32};
  }
  const auto convert = [&]<class T>(T) {
    if (to.bits == 64) return lanewise([](T x) { return static_cast<double>(x); });
    if (to.bits == 32) return lanewise([](T x) { return static_cast<float>(x); });
    return lanewise([](T x) { return to_odd_float(static_cast<long double>(x)); });
  };
  if (to.bits == 16) rounding = Rounding::kNearest;
  const Reg result = compute_rounded(b, rounding, with_integer(from, convert), {value});
  if (rounding != Rounding::kDown || from.is_signed()) return result;
  // x86 converts unsigned integers by a subtraction, which makes -0 of 0 when it rounds down.
  return b.compute(lanewise([](Bits x, Bits mask) { return x & mask; }), result,
                   b.literal(~Bits{0} >> (65 - to.bits)));
}

/// The same, from a float that has been widened.
Reg float_to_float(Builder& b, Type to, Type from, Reg value, Rounding rounding) {
  if (from.bits < 64) return to.bits == 64 ? to_double(b, value) : value;
  if (to.bits == 64) return value;
  if (to.bits == 16) return b.compute(lanewise([](double x) { return to_odd_float(x); }), value);
  return compute_rounded(b, rounding, lanewise([](double x) { return static_cast<float>(x); }),
                         {value});
}

Reg convert_with_floats(Instruction& in, Builder& b, Type to, Type from) {
  const auto to_whole = in.take_any({"rni", "rmi", "rpi", "rzi"});
  const Rounding rounding = take_rounding(in);
  const bool flushes = in.take("ftz"), saturates = in.take("sat"), rectifies = in.take("relu");
  if (!to.is_float() && !to_whole) in.unknown();

  const auto convert = [&](const Operand& operand) {
    Reg x = b.read(operand, from);
    if (from.is_float()) {
      x = widen(b, from, flushes && from == kF32 ? flush(b, from, x) : x);
      if (to_whole) x = round_to_integer(b, from, x, static_cast<Rounding>(*to_whole));
      if (!to.is_float()) return whole_float_to_integer(b, to, from, x);
      x = float_to_float(b, to, from, x, rounding);
    } else {
      x = integer_to_float(b, to, from, x, rounding);
    }
    if (saturates) x = saturate(b, to, x);
    if (rectifies) x = rectify(b, to, x);
    return flushes && to == kF32 ? flush(b, to, x) : narrow(b, to, x, rounding);
  };
  const Reg first = convert(in.operand(1));
  return to.is_pair ? pair_of(b, convert(in.operand(2)), first) : first;
}

}  // namespace

bool decode_conversion(Instruction& in, Builder& b) {
  if (in.name != "cvt") return false;
  const Type to = in.take_type(), from = in.take_type();
  if (from.is_pair) in.unknown();
  b.write(in.operand(0), to.is_float() || from.is_float()
                             ? convert_with_floats(in, b, to, from)
                             : integer_to_integer(in, b, to, from, b.read(in.operand(1), from)));
  return true;
}

}  // namespace gpu_simulator::ptx
