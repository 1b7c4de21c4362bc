// The collectives. Only their types are here: `vmap` and the runtime give them their meaning.
#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "weft/base/lists.h"
#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/uniform.h"

namespace weft::ir {
namespace {

using detail::fail;

void expect_axes_and_size(const Collective& collective) {
  if (collective.size < 0) fail("a collective cannot have {} participants", collective.size);
  if (std::ranges::count(collective.axes, "") > 0) fail("an axis name cannot be empty");
  if (const auto name = detail::repeated_item(collective.axes)) {
    fail("the axis name \"{}\" is repeated", *name);
  }
}

void expect_partition(const Collective& collective) {
  expect_axes_and_size(collective);
  std::vector<std::int64_t> members;
  for (const Dims& group : collective.groups) {
    const std::int64_t size = collective.size > 0 ? collective.size : collective.groups[0].size();
    if (group.size() != size) fail("the group {} must have {} participants", group, size);
    members.insert(members.end(), group.begin(), group.end());
  }
  std::ranges::sort(members);
  for (std::int64_t i = 0; i < std::ssize(members); ++i) {
    if (members[i] == i) continue;
    fail("the groups must hold each participant once, but hold {}", Dims(members));
  }
}

/// Any collective that takes an operand and has groups.
const Type& checked_operand(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  expect_partition(op.as<Collective>());
  if (const Primitive* combiner = op.primitive()->combiner) {
    expect_in(domain_of_combiner(*combiner), op, operands[0]);
  }
  return operands[0];
}

std::vector<Type> all_reduce_type(const Op& op, Types operands) {
  return {checked_operand(op, operands)};
}

std::vector<Type> all_gather_type(const Op& op, Types operands) {
  const Type& operand = checked_operand(op, operands);
  return {{operand.dtype, inserted(operand.shape, 0, op.as<Collective>().size)}};
}

std::vector<Type> all_to_all_type(const Op& op, Types operands) {
  const Type& operand = checked_operand(op, operands);
  const std::int64_t size = op.as<Collective>().size;
  if (operand.rank() == 0 || operand.shape[0] != size) {
    fail("{} must have one row for each of the {} participants", operand, size);
  }
  return {operand};
}

std::vector<Type> psum_scatter_type(const Op& op, Types operands) {
  const Type operand = all_to_all_type(op, operands)[0];
  return {{operand.dtype, drop(operand.shape, 0)}};
}

std::vector<Type> ppermute_type(const Op& op, Types operands) {
  const auto& collective = op.as<Collective>();
  expect_operand_count(op, operands, 1);
  expect_axes_and_size(collective);
  // Once the compiler has spent the axes, the pairs number all devices of the launch.
  const bool is_bounded = !collective.axes.empty() && collective.size > 0;
  std::vector<std::int64_t> sources, destinations;
  for (const Dims& pair : collective.groups) {
    if (pair.size() != 2) fail("{} is not a pair of a source and a destination", pair);
    if (std::min(pair[0], pair[1]) < 0 ||
        (is_bounded && std::max(pair[0], pair[1]) >= collective.size)) {
      fail("the pair {} is out of range for {} participants", pair, collective.size);
    }
    sources.push_back(pair[0]);
    destinations.push_back(pair[1]);
  }
  if (const auto twice = detail::repeated_item(sources)) fail("the source {} is repeated", *twice);
  if (const auto twice = detail::repeated_item(destinations)) {
    fail("the destination {} is repeated", *twice);
  }
  return {operands[0]};
}

std::vector<Type> axis_index_type(const Op& op, Types operands) {
  const auto& collective = op.as<Collective>();
  expect_operand_count(op, operands, 0);
  expect_partition(collective);
  if (!collective.axes.empty() && !collective.groups.empty())
    fail("a named axis has no groups here");
  return {{i32, {}}};
}

std::vector<Type> claim_type(const Op& op, Types operands) {
  const auto& collective = op.as<Collective>();
  if (collective.axes.size() != 1 || !collective.groups.empty()) {
    fail("{} takes one axis and no groups", op.name());
  }
  return all_reduce_type(op, operands);
}

void evaluate_collective(const Op& op, Views /*operands*/, Views /*results*/) {
  const std::vector<std::string>& axes = op.as<Collective>().axes;
  if (axes.empty()) fail("{} can run only on the devices of a pmap", op.name());
  fail("unknown axis name \"{0}\"; call {1} inside a pmap or vmap with {{.axis_name = \"{0}\"}}",
       axes[0], op.name());
}

constexpr Primitive::Definition collective(decltype(Primitive::Definition::type) type,
                                           const Primitive* combiner = nullptr) {
  return {.family = Family::kCollective,
          .type = type,
          .evaluate = evaluate_collective,
          .combiner = combiner};
}

}  // namespace

const PrimitiveWith<Collective> kPsum("psum", collective(all_reduce_type, &kAdd));
const PrimitiveWith<Collective> kPmax("pmax", collective(all_reduce_type, &kMax));
const PrimitiveWith<Collective> kPmin("pmin", collective(all_reduce_type, &kMin));
const PrimitiveWith<Collective> kAllGather("all_gather", collective(all_gather_type));
const PrimitiveWith<Collective> kPsumScatter("psum_scatter", collective(psum_scatter_type, &kAdd));
const PrimitiveWith<Collective> kAllToAll("all_to_all", collective(all_to_all_type));
const PrimitiveWith<Collective> kPpermute("ppermute", collective(ppermute_type));
const PrimitiveWith<Collective> kAxisIndex("axis_index", collective(axis_index_type));
const PrimitiveWith<Collective> kAssumeUniform("assume_uniform", collective(claim_type));
const PrimitiveWith<Collective> kExpectUniform("expect_uniform", collective(claim_type));

}  // namespace weft::ir
