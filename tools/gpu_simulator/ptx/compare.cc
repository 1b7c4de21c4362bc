// setp, set and testp.
#include <cmath>

#include "tools/gpu_simulator/ptx/floats.h"
#include "tools/gpu_simulator/ptx/lanes.h"

namespace gpu_simulator::ptx {
namespace {

/// A comparison is the set of outcomes for which it is true.
enum Outcome : std::uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

Bits take_outcomes(Instruction& in, Type type) {
  if (const auto ordered = in.take_any({"lt", "eq", "le", "gt", "ne", "ge"})) return *ordered + 1;
  if (type.is_float())
    return in.take_one({"num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"}) + 7;
  constexpr Bits kUnsigned[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsigned[in.take_one({"lo", "ls", "hi", "hs"})];
}

template <class T>
Compute comparison(T) {
  return lanewise([](T x, T y, U32 outcomes) {
    const U32 outcome = x < y ? kLess : x == y ? kEqual : x > y ? kGreater : kUnordered;
    return (outcomes & outcome) != 0;
  });
}

/// The two results of a comparison: one for each half of a pair, or else itself and its opposite.
std::array<Reg, 2> compare(Instruction& in, Builder& b, Type type, bool needs_second) {
  const Reg outcomes = b.literal(take_outcomes(in, type));
  const bool flushes = in.take("ftz");
  const auto visit = [](auto zero) { return comparison(zero); };
  const Compute function = type.is_float() ? with_float(type, visit) : with_integer(type, visit);
  const auto prepare = [&](Reg x) {
    return type.is_float() ? widen(b, type, flushes ? flush(b, type, x) : x) : x;
  };
  const auto test = [&](Reg x, Reg y) {
    return b.compute(function, prepare(x), prepare(y), outcomes);
  };

  const Sources s = read_sources(in, b, type, 2);
  std::array<Reg, 2> results = {test(s[0], s[1]), kNoReg};
  if (type.is_pair) {
    results[1] = test(high_half(b, s[0]), high_half(b, s[1]));
  } else if (needs_second) {
    results[1] = b.compute(lanewise([](bool p) { return !p; }), results[0]);
  }
  if (const auto logic = in.take_any({"and", "or", "xor"})) {
    const Compute combine[] = {lanewise([](Bits p, Bits q) { return p & q; }),
                               lanewise([](Bits p, Bits q) { return p | q; }),
                               lanewise([](Bits p, Bits q) { return p ^ q; })};
    const Reg other = b.read(in.operand(3), kPredicate);
    for (Reg& result : results) {
      if (result != kNoReg) result = b.compute(combine[*logic], result, other);
    }
  }
  return results;
}

void decode_setp(Instruction& in, Builder& b) {
  const Operand& target = in.operand(0);
  const auto [first, second] = compare(in, b, in.take_type(), !target.list.empty());
  if (target.list.empty()) return b.write(target, first);
  b.write(target.list.front(), first);
  b.write(target.list.back(), second);
}

/// True is 1.0 in a float, and all ones in an integer.
void decode_set(Instruction& in, Builder& b) {
  const Type result = in.take_type(), source = in.take_type();
  Bits truth = ~Bits{0};
  if (result.is_float())
    truth = result.bits == 32 ? 0x3f80'0000 : result.kind == Type::Kind::kBfloat ? 0x3f80 : 0x3c00;
  const auto value = [&](Reg predicate) {
    return b.compute(lanewise([](bool p, Bits x) { return p ? x : 0; }), predicate,
                     b.literal(truth));
  };
  const auto [first, second] = compare(in, b, source, false);
  b.write(in.operand(0), source.is_pair ? pair_of(b, value(first), value(second)) : value(first));
}

template <class T>
Compute classification(Instruction& in) {
  if (in.take("finite")) return lanewise([](T x) { return std::isfinite(x); });
  if (in.take("infinite")) return lanewise([](T x) { return std::isinf(x); });
  if (in.take("number")) return lanewise([](T x) { return !std::isnan(x); });
  if (in.take("notanumber")) return lanewise([](T x) { return std::isnan(x); });
  // PTX counts the zeros as normal.
  if (in.take("normal")) return lanewise([](T x) { return x == 0 || std::isnormal(x); });
  in.take_one({"subnormal"});
  return lanewise([](T x) { return std::fpclassify(x) == FP_SUBNORMAL; });
}

void decode_testp(Instruction& in, Builder& b) {
  const Type type = in.take_type();
  if (type != kF32 && type != kF64) in.unknown();
  const Compute test = with_float(type, [&]<class T>(T) { return classification<T>(in); });
  b.write(in.operand(0), b.compute(test, b.read(in.operand(1), type)));
}

}  // namespace

bool decode_comparison(Instruction& in, Builder& b) {
  if (in.name == "setp") decode_setp(in, b);
  if (in.name == "set") decode_set(in, b);
  if (in.name == "testp") decode_testp(in, b);
  return in.is_any({"setp", "set", "testp"});
}

}  // namespace gpu_simulator::ptx
