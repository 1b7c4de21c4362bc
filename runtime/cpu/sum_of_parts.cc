#include "weft/runtime/cpu/sum_of_parts.h"

#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

/// Calls `f(i)` for each element, on the whole team if that pays.
template <class F>
void for_each_element(std::int64_t size, const F& f) {
  constexpr std::int64_t kBytes = sizeof(double);
  parallel_for_bytes(size * kBytes, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin / kBytes; i < end / kBytes; ++i) f(i);
  });
}

template <class T>
T* elements_of(const SharedBuffer& buffer) {
  return static_cast<T*>(buffer->data());
}

/// The f64 sum of the parts from `begin` up to `end`, each of which passes through `scratch`.
SharedBuffer sum_range(Parts parts, const ComputePart& compute, std::int64_t begin,
                       std::int64_t end, float* scratch) {
  SharedBuffer buffer = Buffer::allocate(parts.size * std::int64_t{sizeof(double)});
  auto* const sums = elements_of<double>(buffer);
  compute(begin, scratch);
  for_each_element(parts.size, [=](std::int64_t i) { sums[i] = scratch[i]; });
  for (std::int64_t part = begin + 1; part < end; ++part) {
    compute(part, scratch);
    for_each_element(parts.size, [=](std::int64_t i) { sums[i] += scratch[i]; });
  }
  return buffer;
}

void round_into(float* result, const double* sums, std::int64_t size) {
  for_each_element(size, [=](std::int64_t i) { result[i] = static_cast<float>(sums[i]); });
}

}  // namespace

void sum_in_turn(Parts parts, const ComputePart& compute, float* result) {
  if (parts.count == 1) return compute(0, result);
  const SharedBuffer sums = sum_range(parts, compute, 0, parts.count, result);
  round_into(result, elements_of<double>(sums), parts.size);
}

}  // namespace weft::runtime
