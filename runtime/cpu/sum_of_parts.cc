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

}  // namespace

void sum_in_turn(Parts parts, const ComputePart& compute, float* result) {
  if (parts.count == 1) return compute(0, result);
  const SharedBuffer buffer = Buffer::allocate(parts.size * std::int64_t{sizeof(double)});
  auto* const sums = static_cast<double*>(buffer->data());
  compute(0, result);
  for_each_element(parts.size, [=](std::int64_t i) { sums[i] = result[i]; });
  for (std::int64_t part = 1; part < parts.count; ++part) {
    compute(part, result);
    for_each_element(parts.size, [=](std::int64_t i) { sums[i] += result[i]; });
  }
  for_each_element(parts.size, [=](std::int64_t i) { result[i] = static_cast<float>(sums[i]); });
}

}  // namespace weft::runtime
