#include "tools/gpu_simulator/nccl/reduce.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>

#include "tools/gpu_simulator/machine/halves.h"
#include "tools/gpu_simulator/machine/refusal.h"

namespace gpu_simulator::nccl {
namespace {

template <class Visit>
auto with_type(ncclDataType_t type, Visit visit) {
  switch (type) {
    case ncclInt8:
      return visit(std::int8_t{});
    case ncclUint8:
      return visit(std::uint8_t{});
    case ncclInt32:
      return visit(std::int32_t{});
    case ncclUint32:
      return visit(std::uint32_t{});
    case ncclInt64:
      return visit(std::int64_t{});
    case ncclUint64:
      return visit(std::uint64_t{});
    case ncclFloat16:
      return visit(F16{});
    case ncclBfloat16:
      return visit(Bf16{});
    case ncclFloat32:
      return visit(0.0F);
    case ncclFloat64:
      return visit(0.0);
    default:
      refuse(ncclInvalidArgument, "bad-argument", "the simulator has no type {}",
             static_cast<int>(type));
  }
}

/// Integers wrap around, and max and min drop a NaN.
template <class T>
T combine(ncclRedOp_t op, T x, T y) {
  if constexpr (std::is_class_v<T>) {
    return T::from(combine(op, x.value(), y.value()));
  } else {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    if (op == ncclMax) return x != x || x < y ? y : x;
    if (op == ncclMin) return x != x || y < x ? y : x;
    const auto u = static_cast<Wrapping>(x), v = static_cast<Wrapping>(y);
    return static_cast<T>(op == ncclProd ? u * v : u + v);
  }
}

template <class T>
T divide(T x, int ranks) {
  if constexpr (std::is_class_v<T>) {
    return T::from(x.value() / ranks);
  } else {
    return static_cast<T>(x / ranks);
  }
}

}  // namespace

std::size_t size_of(ncclDataType_t type) {
  return with_type(type, [](auto zero) { return sizeof(zero); });
}

void reduce(ncclDataType_t type, ncclRedOp_t op, const std::vector<const void*>& inputs,
            void* result, std::size_t count) {
  with_type(type, [&]<class T>(T) {
    T* const sums = static_cast<T*>(result);
    std::copy_n(static_cast<const T*>(inputs[0]), count, sums);
    for (const void* input : std::span(inputs).subspan(1)) {
      std::transform(sums, sums + count, static_cast<const T*>(input), sums,
                     [op](T x, T y) { return combine(op, x, y); });
    }
    if (op != ncclAvg) return;
    std::transform(sums, sums + count, sums,
                   [&](T x) { return divide(x, static_cast<int>(inputs.size())); });
  });
}

}  // namespace gpu_simulator::nccl
