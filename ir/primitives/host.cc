// Sorting and effects. Compiled code calls these evaluation rules too.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

#include "weft/ir/define.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"

namespace weft::ir {
namespace {

using detail::fail;

std::vector<Type> argsort_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  const Type& operand = operands[0];
  if (operand.rank() == 0) fail("cannot sort the scalar {}", operand);
  if (operand.shape.back() > std::numeric_limits<std::int32_t>::max()) {
    fail("cannot sort {}: positions along its last axis do not fit in i32", operand);
  }
  return {{i32, operand.shape}};
}

// Keys are unsigned integers that compare as the elements should.
constexpr std::uint64_t kTopBit = std::uint64_t{1} << 63;

std::uint64_t key_of(std::uint64_t element) { return element; }
std::uint64_t key_of(std::int64_t element) { return static_cast<std::uint64_t>(element) ^ kTopBit; }

std::uint64_t key_of(double element) {
  if (std::isnan(element)) return std::numeric_limits<std::uint64_t>::max();
  if (element == 0) return kTopBit;
  const auto bits = std::bit_cast<std::uint64_t>(element);
  return element < 0 ? ~bits : bits | kTopBit;
}

struct Entry {
  std::uint64_t key;
  std::int32_t position;
};

/// A stable sort by each byte of the keys in turn, skipping the bytes that all keys share.
void radix_sort(std::vector<Entry>& entries) {
  std::uint64_t varying = 0;
  for (const Entry& entry : entries) varying |= entry.key ^ entries[0].key;
  std::vector<Entry> sorted(entries.size());
  for (int shift = 0; shift < 64; shift += 8) {
    if (((varying >> shift) & 0xff) == 0) continue;
    std::uint32_t starts[257] = {};
    for (const Entry& entry : entries) ++starts[((entry.key >> shift) & 0xff) + 1];
    for (int digit = 0; digit < 256; ++digit) starts[digit + 1] += starts[digit];
    for (const Entry& entry : entries) sorted[starts[(entry.key >> shift) & 0xff]++] = entry;
    entries.swap(sorted);
  }
}

void sort_entries(std::vector<Entry>& entries) {
  constexpr std::size_t kShortRow = 256;
  if (entries.size() > kShortRow) {
    radix_sort(entries);
    return;
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  });
}

void evaluate_argsort(const Op& op, Views operands, Views results) {
  const Type& type = operands[0].type;
  const std::int64_t size = type.size(), length = type.shape.back();
  if (size == 0) return;
  const std::uint64_t flip = op.as<Sort>().descending ? ~std::uint64_t{0} : 0;
  std::vector<Entry> entries(length);
  with_wide_type(type.dtype, [&]<class Wide>(Wide) {
    std::vector<Wide> row(length);
    for (std::int64_t first = 0; first < size; first += length) {
      widen(type.dtype, element_at(operands[0], first), 1, length, row.data());
      for (std::int32_t i = 0; i < length; ++i) entries[i] = {key_of(row[i]) ^ flip, i};
      sort_entries(entries);
      std::ranges::transform(entries, results[0].as<std::int32_t>() + first, &Entry::position);
    }
  });
}

std::vector<Type> check_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  expect_in(kBools, op, operands[0]);
  return {};
}

void evaluate_check(const Op& op, Views operands, Views /*results*/) {
  const std::span holds(operands[0].as<const bool>(), operands[0].type.size());
  if (!std::ranges::all_of(holds, std::identity{})) fail("{}", op.as<Check>().message);
}

std::vector<Type> callback_type(const Op& op, Types /*operands*/) {
  const Closure& function = op.as<Callback>().function;
  if (!function.code) fail("the callback \"{}\" has no function", function.name);
  return {};
}

void evaluate_callback(const Op& op, Views operands, Views /*results*/) {
  const void* function = op.as<Callback>().function.code.get();
  const detail::UserCode user_code;
  (*static_cast<const std::function<void(Views)>*>(function))(operands);
}

}  // namespace

const PrimitiveWith<Sort> kArgsort("argsort", {.family = Family::kHost,
                                               .type = argsort_type,
                                               .evaluate = evaluate_argsort});
const PrimitiveWith<Check> kCheck("check", {.family = Family::kHost,
                                            .type = check_type,
                                            .evaluate = evaluate_check,
                                            .is_effect = true});
const PrimitiveWith<Callback> kCallback("callback", {.family = Family::kHost,
                                                     .type = callback_type,
                                                     .evaluate = evaluate_callback,
                                                     .is_effect = true});

}  // namespace weft::ir
