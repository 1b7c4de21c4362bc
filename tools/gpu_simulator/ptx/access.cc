// Loads, stores and atomics, in every address space.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "tools/gpu_simulator/machine/halves.h"
#include "tools/gpu_simulator/ptx/builder.h"
#include "tools/gpu_simulator/ptx/global_memory.h"
#include "tools/gpu_simulator/ptx/lanes.h"
#include "tools/gpu_simulator/ptx/shared_memory.h"

namespace gpu_simulator::ptx {
namespace {

void resolve_local(Warp& warp, const Request& request, Places& places) {
  const std::vector<Variable>& variables = warp.block->kernel.local;
  for (const int lane : Lanes(request.lanes)) {
    warp.blamed_lane = lane;
    const Address address = static_cast<U32>(request.addresses[lane]);
    const std::size_t index = find_variable(variables, address, request.size);
    const Variable& variable = variables[index];
    places[lane] = &warp.local[index][2 * lane * variable.size + (address - variable.address)];
    std::byte* shadow = places[lane] + variable.size;
    if (request.access == Access::kWrite) {
      std::fill_n(shadow, request.size, Allocation::kWritten);
    } else if (std::memchr(shadow, 0, request.size) != nullptr) {
      refuse(CUDA_ERROR_LAUNCH_FAILED, "uninitialised",
             "it reads offset {} of {}, where nothing was written", address - variable.address,
             variable.name);
    }
  }
}

Mask lanes_in_window(const Request& request, Address window) {
  Mask lanes = 0;
  for (const int lane : Lanes(request.lanes)) {
    lanes |= Mask{request.addresses[lane] >> 32 == window >> 32} << lane;
  }
  return lanes;
}

void check_alignment(Warp& warp, const Request& request) {
  Mask misaligned = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    misaligned |= Mask{(request.addresses[lane] & (request.size - 1)) != 0} << lane;
  }
  if ((misaligned &= request.lanes) == 0) return;
  warp.blamed_lane = *Lanes(misaligned);
  refuse(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned", "{} bytes at {:#x}", request.size,
         request.addresses[warp.blamed_lane]);
}

/// Checks an access and finds its bytes. Returns the lanes for which they are in shared memory.
Mask resolve(const Op& op, Warp& warp, Mask lanes, Access access, U32 size, Places& places) {
  Request request;
  request.access = access;
  request.size = size;
  request.lanes = lanes;
  const Register& base = warp[op.in[0]];
  for (int lane = 0; lane < kWarpSize; ++lane) request.addresses[lane] = base[lane] + op.offset;
  check_alignment(warp, request);

  Mask shared = op.space == Space::kShared ? lanes : 0,
       local = op.space == Space::kLocal ? lanes : 0;
  if (op.space == Space::kGeneric) {
    shared = lanes_in_window(request, kSharedWindow);
    local = lanes_in_window(request, kLocalWindow);
  }
  if ((request.lanes = lanes & ~shared & ~local) != 0)
    warp.block->global.resolve(op, warp, request, places);
  if ((request.lanes = shared) != 0) warp.block->shared.resolve(warp, request, places);
  if ((request.lanes = local) != 0) resolve_local(warp, request, places);
  return shared;
}

/// A whole warp gets a loop that can be unrolled.
template <class Visit>
void for_each_lane(Mask lanes, Visit visit) {
  if (lanes == kAllLanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (const int lane : Lanes(lanes)) visit(lane);
  }
}

template <class T>
T value_at(const std::byte* place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

template <class T>
void load(const Op& op, Warp& warp, Mask lanes) {
  Places places;
  resolve(op, warp, lanes, Access::kRead, op.elements * sizeof(T), places);
  for (std::size_t i = 0; i < op.elements; ++i) {
    Register& result = warp[op.out[i]];
    for_each_lane(lanes, [&](int lane) {
      result[lane] = to_bits(value_at<T>(places[lane] + i * sizeof(T)));
    });
  }
}

template <class T>
void store(const Op& op, Warp& warp, Mask lanes) {
  Places places;
  const Mask shared = resolve(op, warp, lanes, Access::kWrite, op.elements * sizeof(T), places);
  for (std::size_t i = 0; i < op.elements; ++i) {
    const Register& values = warp[op.out[i]];
    for_each_lane(lanes, [&](int lane) {
      std::memcpy(places[lane] + i * sizeof(T), &values[lane], sizeof(T));
    });
    for (const int lane : Lanes(shared)) {
      if (value_at<T>(places[lane] + i * sizeof(T)) == static_cast<T>(values[lane])) continue;
      warp.blamed_lane = lane;
      refuse(CUDA_ERROR_LAUNCH_FAILED, "missing-barrier",
             "another lane stores a different value at the same place in shared memory");
    }
  }
}

template <class T>
using UnsignedLike =
    std::conditional_t<sizeof(T) == 8, U64, std::conditional_t<sizeof(T) == 4, U32, U16>>;

/// An effect that replaces a `T` in memory by `F(old, b, c, is in shared memory)`, lane after lane.
template <class T, class F>
Effect atomic(F) {
  return [](const Op& op, Warp& warp, Mask lanes) {
    Places places;
    const Mask shared = resolve(op, warp, lanes, Access::kAtomic, sizeof(T), places);
    for (const int lane : Lanes(lanes)) {
      const auto old = value_at<UnsignedLike<T>>(places[lane]);
      const T result = F{}(from_bits<T>(old), from_bits<T>(warp[op.in[1]][lane]),
                           from_bits<T>(warp[op.in[2]][lane]), has_lane(shared, lane));
      const Bits bits = to_bits(result);
      std::memcpy(places[lane], &bits, sizeof(T));
      warp[op.out[0]][lane] = old;
    }
  };
}

template <class T>
Effect integer_atomic(Instruction& in) {
  if (in.take("add"))
    return atomic<T>([](T x, T y, T, bool) -> T { return to_bits(x) + to_bits(y); });
  if (in.take("min")) return atomic<T>([](T x, T y, T, bool) { return std::min(x, y); });
  if (in.take("max")) return atomic<T>([](T x, T y, T, bool) { return std::max(x, y); });
  if constexpr (std::is_unsigned_v<T>) {
    if (in.take("and")) return atomic<T>([](T x, T y, T, bool) -> T { return x & y; });
    if (in.take("or")) return atomic<T>([](T x, T y, T, bool) -> T { return x | y; });
    if (in.take("xor")) return atomic<T>([](T x, T y, T, bool) -> T { return x ^ y; });
    if (in.take("exch")) return atomic<T>([](T, T y, T, bool) { return y; });
    if (in.take("inc")) return atomic<T>([](T x, T y, T, bool) -> T { return x >= y ? 0 : x + 1; });
    if (in.take("dec"))
      return atomic<T>([](T x, T y, T, bool) -> T { return x == 0 || x > y ? y : x - 1; });
  }
  in.unknown();
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

template <class Half>
Effect half_atomic_add(Type type) {
  static constexpr auto kAdd = [](U16 x, U16 y) {
    return Half::from(Half{x}.value() + Half{y}.value()).bits;
  };
  if (!type.is_pair) return atomic<U16>([](U16 x, U16 y, U16, bool) { return kAdd(x, y); });
  return atomic<U32>(
      [](U32 x, U32 y, U32, bool) { return U32{kAdd(x >> 16, y >> 16)} << 16 | kAdd(x, y); });
}

Effect float_atomic(Instruction& in, Type type) {
  in.take_one({"add"});
  if (type == kF64) return atomic<double>([](double x, double y, double, bool) { return x + y; });
  if (type == kF32) {
    return atomic<float>([](float x, float y, float, bool is_shared) {
      return is_shared ? x + y : flushed(flushed(x) + flushed(y));
    });
  }
  in.take_one({"noftz"});
  return type.kind == Type::Kind::kBfloat ? half_atomic_add<Bf16>(type)
                                          : half_atomic_add<F16>(type);
}

/// Ordering and caching change nothing here.
void ignore_hints(Instruction& in) {
  in.take_any({"volatile", "weak", "relaxed", "acquire", "release", "acq_rel"});
  in.take_any({"cta", "cluster", "gpu", "sys"});
  in.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  in.take("nc");
}

/// The type of one element, as an integer.
Type stored_type(Type type) {
  return {type.is_signed() ? type.kind : Type::Kind::kBits, 8 * type.bytes()};
}

void emit_access(Builder& b, Op op, const Operand& address, Type type) {
  if (!address.is_address) invalid("expected an address in square brackets");
  if (op.space == Space::kParam) invalid("the simulator only reads parameters");
  const U32 size = op.elements * type.bytes();
  if (size > 16) invalid("an access has over 16 bytes");
  if (op.space == Space::kShared || op.space == Space::kGeneric) {
    b.kernel.shared_granule = std::min(b.kernel.shared_granule, size);
  }
  op.in[0] = b.read(address, kB64);
  op.offset = address.offset;
  op.target = b.kernel.memory_accesses++;
  b.emit(op);
}

void decode_load_or_store(Instruction& in, Builder& b) {
  const bool is_store = in.name == "st";
  const Type type = in.take_type();
  Op op{.kind = Op::Kind::kEffect, .space = in.take_space()};
  op.elements = in.take("v4") ? 4 : in.take("v2") ? 2 : 1;
  const Operand &address = in.operand(is_store ? 0 : 1), &data = in.operand(is_store ? 1 : 0);
  const std::vector<Operand> values = data.list.empty() ? std::vector{data} : data.list;
  if (values.size() != op.elements) invalid("expected {} values", op.elements);

  if (op.space == Space::kParam && !is_store) {
    for (U32 i = 0; i < op.elements; ++i) {
      const Reg bits = b.parameter(address, i * type.bytes(), type.bytes());
      b.write(values[i], b.compute(extension_of(stored_type(type)), bits));
    }
    return;
  }
  for (U32 i = 0; i < op.elements; ++i)
    op.out[i] = is_store ? b.read(values[i], type) : b.destination(values[i]);
  if (is_store && (op.space == Space::kGlobal || op.space == Space::kGeneric)) {
    b.kernel.store_granule = std::min<U32>(b.kernel.store_granule, op.elements * type.bytes());
  }
  op.effect = with_any_integer(stored_type(type), [&]<class T>(T) -> Effect {
    return is_store ? store<std::make_unsigned_t<T>> : load<T>;
  });
  emit_access(b, op, address, type);
}

void decode_atomic(Instruction& in, Builder& b) {
  const std::size_t address = in.name == "atom" ? 1 : 0;
  const Type type = in.take_type();
  Op op{.kind = Op::Kind::kEffect, .space = in.take_space()};
  if (address == 1) op.out[0] = b.destination(in.operand(0));
  op.in[1] = b.read(in.operand(address + 1), type);
  if (type.is_float()) {
    op.effect = float_atomic(in, type);
  } else if (in.take("cas")) {
    op.in[2] = b.read(in.operand(address + 2), type);
    op.effect = with_integer(type, []<class T>(T) {
      return atomic<T>(
          [](T old, T expected, T desired, bool) { return old == expected ? desired : old; });
    });
  } else {
    op.effect = with_integer(type, [&]<class T>(T) { return integer_atomic<T>(in); });
  }
  b.kernel.has_atomics_or_fences |= op.space != Space::kShared;
  b.kernel.has_word_atomics |= type == kB32;
  emit_access(b, op, in.operand(address), type);
}

/// Global and constant addresses are generic as they are.
void decode_address_conversion(Instruction& in, Builder& b) {
  const bool from_generic = in.take("to");
  const Space space = in.take_space();
  if (space == Space::kGeneric || space == Space::kParam || in.take_type().bits != 64) in.unknown();
  const Address window = space == Space::kShared  ? kSharedWindow
                         : space == Space::kLocal ? kLocalWindow
                                                  : 0;
  b.write(in.operand(0),
          b.compute(lanewise([](Bits x, Bits y) { return x + y; }), b.read(in.operand(1), kB64),
                    b.literal(from_generic ? -window : window)));
}

}  // namespace

bool decode_memory(Instruction& in, Builder& b) {
  if (in.name == "cvta") {
    decode_address_conversion(in, b);
  } else if (in.is_any({"ld", "ldu", "st"})) {
    ignore_hints(in);
    decode_load_or_store(in, b);
  } else if (in.is_any({"atom", "red"})) {
    ignore_hints(in);
    decode_atomic(in, b);
  } else {
    return false;
  }
  return true;
}

}  // namespace gpu_simulator::ptx
