// Moves, logic, shifts and the instructions on fields of bits.
#include <algorithm>

#include "tools/gpu_simulator/ptx/builder.h"
#include "tools/gpu_simulator/ptx/lanes.h"

namespace gpu_simulator::ptx {
namespace {

constexpr Bits low_bits(Bits count) { return count >= 64 ? ~Bits{0} : (Bits{1} << count) - 1; }

/// `mov.b64 d, {a, b}`.
Reg pack(Builder& b, const std::vector<Operand>& parts, Type type) {
  const Type part_type{Type::Kind::kBits, type.bits / static_cast<int>(parts.size())};
  const Compute append = lanewise(
      [](Bits low, Bits high, Bits at) { return (low & low_bits(at)) | high << (at & 63); });
  Reg whole = b.read(parts[0], part_type);
  for (std::size_t i = 1; i < parts.size(); ++i) {
    whole = b.compute(append, whole, b.read(parts[i], part_type), b.literal(i * part_type.bits));
  }
  return whole;
}

/// `mov.b64 {a, b}, s`.
void unpack(Builder& b, const std::vector<Operand>& parts, Reg whole, Type type) {
  const Compute shift = lanewise([](Bits x, Bits by) { return x >> (by & 63); });
  for (std::size_t i = 0; i < parts.size(); ++i) {
    b.write(parts[i], b.compute(shift, whole, b.literal(i * type.bits / parts.size())));
  }
}

template <class T>
T extract_field(T x, U8 position, U8 length) {
  constexpr int kWidth = 8 * sizeof(T);
  if (length == 0) return 0;
  const int inside = std::clamp(kWidth - position, 0, int{length});
  const Bits field = position >= kWidth ? 0 : to_bits(x) >> position & low_bits(inside);
  const int sign_position = std::min(position + length, kWidth) - 1;
  const bool is_negative = std::is_signed_v<T> && (to_bits(x) >> sign_position & 1) != 0;
  return static_cast<T>(is_negative ? field | ~low_bits(inside) : field);
}

Bits insert_field(Bits field, Bits base, U8 position, U8 length) {
  if (position >= 64) return base;
  const Bits mask = low_bits(length) << position;
  return (base & ~mask) | (field << position & mask);
}

/// Each nibble of the selector picks one of eight bytes, or with its top bit, that byte's sign.
U32 permute(U32 low, U32 high, U32 selector) {
  const U64 bytes = U64{high} << 32 | low;
  U32 result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const auto byte = static_cast<S8>(bytes >> 8 * (selector & 7));
    result |= U32{static_cast<U8>((selector & 8) != 0 ? byte >> 7 : byte)} << 8 * i;
  }
  return result;
}

/// The named modes of `prmt` stand for four selectors each.
Reg permute_selector(Instruction& in, Builder& b, Reg selector) {
  constexpr Bits kSelectors[] = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                 0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                 0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
  const auto mode = in.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (!mode) return selector;
  return b.compute(lanewise([](Bits table, Bits c) { return table >> 16 * (c & 3); }),
                   b.literal(kSelectors[*mode]), selector);
}

Bits look_up(Bits x, Bits y, Bits z, Bits table) {
  Bits result = 0;
  for (int row = 0; row < 8; ++row) {
    const Bits matches =
        ((row & 4) != 0 ? x : ~x) & ((row & 2) != 0 ? y : ~y) & ((row & 1) != 0 ? z : ~z);
    result |= matches & -(table >> row & 1);
  }
  return result;
}

Reg funnel_shift(Instruction& in, Builder& b, Sources s) {
  const Compute limit = in.take_one({"wrap", "clamp"}) == 0
                            ? lanewise([](U32 n) { return n & 31; })
                            : lanewise([](U32 n) { return std::min(n, 32U); });
  const Compute shift =
      in.take_one({"l", "r"}) == 0
          ? lanewise(
                [](U32 low, U32 high, U32 n) { return (U64{high} << 32 | low) << (n & 63) >> 32; })
          : lanewise([](U32 low, U32 high, U32 n) { return (U64{high} << 32 | low) >> (n & 63); });
  return b.compute(shift, s[0], s[1], b.compute(limit, s[2]));
}

template <class T>
Compute typed_function(Instruction& in) {
  using Unsigned = std::make_unsigned_t<T>;
  constexpr U32 kWidth = 8 * sizeof(T);
  if (in.name == "shr") {
    return lanewise([](T x, U32 n) -> T {
      return std::is_unsigned_v<T> && n >= kWidth ? 0 : x >> std::min(n, kWidth - 1);
    });
  }
  if (in.name == "bfe") return lanewise([](T x, U8 at, U8 n) { return extract_field(x, at, n); });
  if (in.name == "cnot") return lanewise([](T x) { return x == 0; });
  if (in.name == "popc") return lanewise([](Unsigned x) { return std::popcount(x); });
  if (in.name == "clz") return lanewise([](Unsigned x) { return std::countl_zero(x); });
  if (in.name == "brev")
    return lanewise([](Bits x) { return __builtin_bitreverse64(x) >> (64 - kWidth); });
  // What is left is bfind: the highest bit that differs from the sign.
  static constexpr auto kHighest = [](T x) {
    return static_cast<int>(std::bit_width(static_cast<Unsigned>(std::cmp_less(x, 0) ? ~x : x))) -
           1;
  };
  if (!in.take("shiftamt")) return lanewise([](T x) { return kHighest(x); });
  return lanewise([](T x) { return kHighest(x) < 0 ? ~0U : kWidth - 1 - kHighest(x); });
}

Compute function_of(Instruction& in, Type type) {
  if (in.name == "and") return lanewise([](Bits x, Bits y) { return x & y; });
  if (in.name == "or") return lanewise([](Bits x, Bits y) { return x | y; });
  if (in.name == "xor") return lanewise([](Bits x, Bits y) { return x ^ y; });
  if (in.name == "not") return lanewise([](Bits x) { return ~x; });
  if (in.name == "shl") return lanewise([](Bits x, U32 n) { return n >= 64 ? 0 : x << n; });
  if (in.name == "selp") return lanewise([](Bits x, Bits y, bool p) { return p ? x : y; });
  if (in.name == "prmt") return lanewise([](U32 x, U32 y, U32 c) { return permute(x, y, c); });
  if (in.name == "lop3") {
    return lanewise([](Bits x, Bits y, Bits z, Bits table) { return look_up(x, y, z, table); });
  }
  if (in.name == "bfi") {
    return lanewise([](Bits x, Bits y, U8 at, U8 n) { return insert_field(x, y, at, n); });
  }
  return with_integer(type, [&]<class T>(T) { return typed_function<T>(in); });
}

int source_count(const Instruction& in) {
  if (in.is_any({"not", "cnot", "popc", "clz", "brev", "bfind"})) return 1;
  if (in.is_any({"and", "or", "xor", "shl", "shr"})) return 2;
  if (in.is_any({"selp", "bfe", "prmt", "shf"})) return 3;
  return in.is_any({"bfi", "lop3"}) ? 4 : 0;
}

}  // namespace

bool decode_move(Instruction& in, Builder& b) {
  if (in.name != "mov") return false;
  const Type type = in.take_type();
  const Operand &target = in.operand(0), &source = in.operand(1);
  const Reg value = source.list.empty() ? b.read(source, type) : pack(b, source.list, type);
  if (target.list.empty()) {
    b.write(target, value);
  } else {
    unpack(b, target.list, value, type);
  }
  return true;
}

bool decode_bits(Instruction& in, Builder& b) {
  const int count = source_count(in);
  if (count == 0) return false;
  const Type type = in.take_type();
  if (type.is_float() && in.name != "selp") in.unknown();
  Sources s = read_sources(in, b, type, count);
  if (in.name == "prmt") s[2] = permute_selector(in, b, s[2]);
  b.write(in.operand(0), in.name == "shf"
                             ? funnel_shift(in, b, s)
                             : b.compute(function_of(in, type), s[0], s[1], s[2], s[3]));
  return true;
}

}  // namespace gpu_simulator::ptx
