// Integer arithmetic. Whatever does not depend on the high bits is done once, on 64 bits.
#include <algorithm>
#include <limits>

#include "tools/gpu_simulator/ptx/builder.h"
#include "tools/gpu_simulator/ptx/lanes.h"

namespace gpu_simulator::ptx {
namespace {

Compute add() {
  return lanewise([](Bits x, Bits y) { return x + y; });
}

/// An integer that holds the product of two `T`s.
template <class T>
using Wide =
    std::conditional_t<sizeof(T) == 8,
                       std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>,
                       std::conditional_t<std::is_signed_v<T>, S64, U64>>;

Compute product(Instruction& in, Type type) {
  const int part = in.take_one({"lo", "hi", "wide"});
  if (part == 0) return lanewise([](Bits x, Bits y) { return x * y; });
  return with_integer(type, [&]<class T>(T) {
    if (part == 2) return lanewise([](T x, T y) { return static_cast<Bits>(Wide<T>{x} * y); });
    return lanewise([](T x, T y) { return static_cast<Bits>(Wide<T>{x} * y >> 8 * sizeof(T)); });
  });
}

// PTX leaves division by zero to the machine, and it does not trap.
template <class T>
T quotient(T x, T y) {
  if (y == 0) return static_cast<T>(-1);
  if (std::is_signed_v<T> && y == static_cast<T>(-1)) return static_cast<T>(-to_bits(x));
  return x / y;
}

template <class T>
T modulus(T x, T y) {
  if (y == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && y == static_cast<T>(-1) ? 0 : x % y;
}

Compute typed_function(std::string_view name, Type type) {
  return with_integer(type, [&]<class T>(T) {
    if (name == "div") return lanewise([](T x, T y) { return quotient(x, y); });
    if (name == "rem") return lanewise([](T x, T y) { return modulus(x, y); });
    if (name == "min") return lanewise([](T x, T y) { return x < y ? x : y; });
    if (name == "max") return lanewise([](T x, T y) { return x < y ? y : x; });
    return lanewise([](T x) { return x > 0 ? to_bits(x) : -to_bits(x); });
  });
}

/// The carry out of `x + y + carry`, or the borrow out of `x - y - carry`.
template <class T>
Compute carry_out(bool subtracts) {
  if (subtracts) return lanewise([](T x, T y, bool c) { return x < y || (c && x == y); });
  return lanewise([](T x, T y, bool c) { return x > ~y || (c && x == ~y); });
}

Reg sum(Instruction& in, Builder& b, Type type, Reg x, Reg y) {
  const bool subtracts = in.name.starts_with("sub"), takes_carry = in.name.ends_with('c');
  const Compute combine = subtracts ? lanewise([](Bits u, Bits v) { return u - v; }) : add();
  if (type.is_pair) {
    return on_each_element(b, type, {x, y},
                           [&](Sources s) { return b.compute(combine, s[0], s[1]); });
  }
  if (type.is_signed() && type.bits == 32 && in.take("sat")) {
    const Reg exact =
        b.compute(combine, b.compute(extension_of(type), x), b.compute(extension_of(type), y));
    return b.compute(lanewise([](S64 v) { return std::clamp<S64>(v, INT32_MIN, INT32_MAX); }),
                     exact);
  }
  Reg result = b.compute(combine, x, y);
  if (takes_carry) result = b.compute(combine, result, b.carry());
  if (in.take("cc")) {
    const Reg carry =
        b.compute(type.bits == 64 ? carry_out<U64>(subtracts) : carry_out<U32>(subtracts), x, y,
                  takes_carry ? b.carry() : b.literal(0));
    b.emit({.kind = Op::Kind::kCompute,
            .compute = extension_of(kB64),
            .in = {carry},
            .out = {b.carry()}});
  }
  return result;
}

Reg arithmetic(Instruction& in, Builder& b, Type type) {
  const std::string_view name = in.name;
  const bool is_unary = name == "neg" || name == "abs";
  const Sources s = read_sources(in, b, type, is_unary ? 1 : 2);
  if (name == "neg") return b.compute(lanewise([](Bits x) { return -x; }), s[0]);
  if (name.starts_with("add") || name.starts_with("sub")) return sum(in, b, type, s[0], s[1]);
  if (name == "mul") return b.compute(product(in, type), s[0], s[1]);
  if (name.starts_with("mad")) {
    const Reg addend = b.read(in.operand(3), type);
    return sum(in, b, type, b.compute(product(in, type), s[0], s[1]), addend);
  }
  const Compute function = typed_function(name, type);
  const bool clamps_at_zero = (name == "min" || name == "max") && in.take("relu");
  return on_each_element(b, type, s, [&](Sources e) {
    const Reg result = b.compute(function, e[0], e[1]);
    return clamps_at_zero ? b.compute(typed_function("max", type), result, b.literal(0)) : result;
  });
}

}  // namespace

bool decode_integer(Instruction& in, Builder& b) {
  if (!in.is_any({"add", "sub", "mul", "mad", "div", "rem", "min", "max", "neg", "abs", "addc",
                  "subc", "madc"})) {
    return false;
  }
  const Type type = in.take_type();
  if (type.is_float() || type.bits < 16) in.unknown();
  b.write(in.operand(0), arithmetic(in, b, type));
  return true;
}

}  // namespace gpu_simulator::ptx
