#include "tools/gpu_simulator/ptx/floats.h"

#include <limits>

#include <xmmintrin.h>

#include "tools/gpu_simulator/machine/halves.h"
#include "tools/gpu_simulator/ptx/lanes.h"
#include "tools/gpu_simulator/ptx/warp.h"

namespace gpu_simulator::ptx {
namespace {

Bits sign_bit(Type type) { return Bits{1} << (type.bits - 1); }

Bits exponent_mask(Type type) {
  if (type.bits == 16) return type.kind == Type::Kind::kBfloat ? 0x7f80 : 0x7c00;
  return type.bits == 32 ? 0x7f80'0000 : 0x7ff0'0000'0000'0000;
}

U16 to_bf16_directed(float x, Rounding rounding) {
  const auto bits = std::bit_cast<U32>(x);
  const bool goes_away_from_zero = rounding == (x < 0 ? Rounding::kDown : Rounding::kUp);
  return std::isnan(x) ? kHalfNan : (bits + (goes_away_from_zero ? 0xffff : 0)) >> 16;
}

/// The product of two 16-bit floats is exact in a double, and the sum's error can be recovered.
float half_fma(float x, float y, float z) {
  const double product = double{x} * y, sum = product + z, z_part = sum - product;
  return to_odd_float(round_to_odd(sum, (product - (sum - z_part)) + (z - z_part)));
}

/// The approximate instructions give the rounded result, which is within their bounds.
template <class T>
Compute approximate_function(std::string_view name) {
  if (name == "rsqrt") return lanewise([](T x) -> T { return 1 / std::sqrt(double{x}); });
  if (name == "ex2") return lanewise([](T x) { return std::exp2(x); });
  if (name == "lg2") return lanewise([](T x) { return std::log2(x); });
  if (name == "sin") return lanewise([](T x) { return std::sin(x); });
  if (name == "cos") return lanewise([](T x) { return std::cos(x); });
  return lanewise([](T x) { return std::tanh(x); });
}

template <class T>
Compute extremum(bool is_min, bool keeps_nan) {
  if (!keeps_nan) {
    return is_min ? lanewise([](T x, T y) { return minimum(x, y); })
                  : lanewise([](T x, T y) { return maximum(x, y); });
  }
  return is_min ? lanewise([](T x, T y) {
    return std::isnan(x) || std::isnan(y) ? x + y : minimum(x, y);
  })
                : lanewise([](T x, T y) {
                    return std::isnan(x) || std::isnan(y) ? x + y : maximum(x, y);
                  });
}

template <class T>
Compute function_of(Instruction& in, Type type) {
  if (in.name == "add") return lanewise([](T x, T y) { return x + y; });
  if (in.name == "sub") return lanewise([](T x, T y) { return x - y; });
  if (in.name == "mul") return lanewise([](T x, T y) { return x * y; });
  if (in.is_any({"fma", "mad"})) {
    return type.bits == 16 ? lanewise([](float x, float y, float z) { return half_fma(x, y, z); })
                           : lanewise([](T x, T y, T z) { return std::fma(x, y, z); });
  }
  if (in.is_any({"min", "max"})) return extremum<T>(in.name == "min", in.take("NaN"));
  in.take_any({"approx", "full"});
  if (in.name == "div") return lanewise([](T x, T y) { return x / y; });
  if (in.name == "rcp") return lanewise([](T x) { return 1 / x; });
  if (in.name == "sqrt") return lanewise([](T x) { return std::sqrt(x); });
  return approximate_function<T>(in.name);
}

Reg arithmetic(Instruction& in, Builder& b, Type type, Sources sources) {
  const Rounding rounding = take_rounding(in);
  const bool flushes = in.take("ftz"), saturates = in.take("sat"), rectifies = in.take("relu");
  const Compute function = with_float(type, [&]<class T>(T) { return function_of<T>(in, type); });
  return on_each_element(b, type, sources, [&](Sources s) {
    for (Reg& x : s) {
      if (x != kNoReg) x = widen(b, type, flushes ? flush(b, type, x) : x);
    }
    Reg result = compute_rounded(b, rounding, function, s);
    if (saturates) result = saturate(b, type, result);
    if (rectifies) result = rectify(b, type, result);
    result = narrow(b, type, result);
    return flushes ? flush(b, type, result) : result;
  });
}

/// PTX does not say which NaN `neg` and `abs` give for a NaN. Here it keeps its sign.
Reg change_sign(Instruction& in, Builder& b, Type type, Sources sources) {
  const bool flushes = in.take("ftz");
  Compute function = lanewise([](Bits sign, Bits x, Bits y) { return (x & sign) | (y & ~sign); });
  if (in.name == "neg") {
    function = lanewise([](Bits sign, Bits x, Bits infinity) {
      return (x & (sign - 1)) > infinity ? x : x ^ sign;
    });
  } else if (in.name == "abs") {
    function = lanewise([](Bits sign, Bits x, Bits infinity) {
      return (x & (sign - 1)) > infinity ? x : x & ~sign;
    });
  }
  return on_each_element(b, type, sources, [&](Sources s) {
    return b.compute(function, b.literal(sign_bit(type)), flushes ? flush(b, type, s[0]) : s[0],
                     in.name == "copysign" ? s[1] : b.literal(exponent_mask(type)));
  });
}

int source_count(const Instruction& in) {
  if (in.is_any({"add", "sub", "mul", "div", "min", "max", "copysign"})) return 2;
  if (in.is_any({"fma", "mad"})) return 3;
  return in.is_any({"neg", "abs", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "tanh"}) ? 1
                                                                                               : 0;
}

}  // namespace

Rounding take_rounding(Instruction& in) {
  return static_cast<Rounding>(in.take_any({"rn", "rm", "rp", "rz"}).value_or(0));
}

Reg compute_rounded(Builder& b, Rounding rounding, Compute function, Sources s) {
  if (rounding == Rounding::kNearest) return b.compute(function, s[0], s[1], s[2]);
  const Effect in_mode = [](const Op& op, Warp& warp, Mask) {
    _MM_SET_ROUNDING_MODE(op.target * _MM_ROUND_DOWN);
    op.compute(warp[op.out[0]].data(), warp[op.in[0]].data(), warp[op.in[1]].data(),
               warp[op.in[2]].data(), nullptr);
    _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST);
  };
  const Reg result = b.temporary();
  b.emit({.kind = Op::Kind::kEffect,
          .compute = function,
          .effect = in_mode,
          .in = s,
          .out = {result},
          .target = static_cast<U32>(rounding)});
  return result;
}

Reg flush(Builder& b, Type type, Reg value) {
  return b.compute(
      lanewise([](Bits x, Bits exponent, Bits sign) { return (x & exponent) == 0 ? x & sign : x; }),
      value, b.literal(exponent_mask(type)), b.literal(sign_bit(type)));
}

Reg widen(Builder& b, Type type, Reg value) {
  if (type.bits != 16) return value;
  return b.compute(type.kind == Type::Kind::kBfloat
                       ? lanewise([](Bits x) { return x << 16; })
                       : lanewise([](U16 x) { return F16{x}.value(); }),
                   value);
}

Reg narrow(Builder& b, Type type, Reg value, Rounding rounding) {
  if (type.bits != 16) return value;
  if (type.kind == Type::Kind::kFloat) {
    return compute_rounded(b, rounding, lanewise([](float x) { return F16::from(x).bits; }),
                           {value});
  }
  if (rounding == Rounding::kNearest) {
    return b.compute(lanewise([](float x) { return Bf16::from(x).bits; }), value);
  }
  return b.compute(lanewise([](float x, Rounding mode) { return to_bf16_directed(x, mode); }),
                   value, b.literal(static_cast<Bits>(rounding)));
}

Reg saturate(Builder& b, Type type, Reg value) {
  const Compute clamp = with_float(type, []<class T>(T) {
    return lanewise([](T x) { return x > 0 ? std::min(x, T{1}) : T{0}; });
  });
  return b.compute(clamp, value);
}

Reg rectify(Builder& b, Type type, Reg value) {
  if (type.bits != 16) invalid(".relu needs a 16-bit float");
  return b.compute(lanewise([](float x) { return x <= 0 ? 0 : x; }), value);
}

bool decode_float(Instruction& in, Builder& b) {
  const int count = source_count(in);
  if (count == 0 || !in.has_float_type()) return false;
  const Type type = in.take_type();
  const Sources sources = read_sources(in, b, type, count);
  b.write(in.operand(0), in.is_any({"neg", "abs", "copysign"}) ? change_sign(in, b, type, sources)
                                                               : arithmetic(in, b, type, sources));
  return true;
}

}  // namespace gpu_simulator::ptx
