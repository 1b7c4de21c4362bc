#include "weft/ir/analysis/verify.h"

#include <algorithm>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/limits.h"
#include "weft/ir/mesh.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"

namespace weft::ir {
namespace {

using detail::fail;

/// The variables that have been assigned so far.
class Assignments {
 public:
  explicit Assignments(const Program& program) : assigned_(program.var_count()) {}

  void assign(std::span<const Var> vars) {
    for (const Var var : vars) {
      if (is_assigned(var)) fail("variable {} is assigned twice", var);
      assigned_[var] = true;
    }
  }

  void use(std::span<const Var> vars) const {
    for (const Var var : vars) {
      if (!is_assigned(var)) fail("variable {} is used before it is assigned", var);
    }
  }

 private:
  bool is_assigned(Var var) const {
    if (var < 0 || var >= std::ssize(assigned_)) fail("the program has no variable {}", var);
    return assigned_[var];
  }

  std::vector<bool> assigned_;
};

void verify(const Program& program, const Surroundings& surroundings) {
  Assignments assignments(program);
  assignments.assign(program.inputs());
  for (const Equation& equation : program.equations()) {
    const detail::SiteScope site(detail::site_of(equation));
    const Op& op = equation.op;
    assignments.use(equation.inputs);
    assignments.assign(equation.outputs);
    const std::vector<Type> operands = program.types(equation.inputs);
    const std::vector<Type> results = op.result_types(operands);
    expect_same_types("the results", program.types(equation.outputs), results);
    surroundings.check(op, operands, results);
    for (const Program& nested : op.programs()) verify(nested, surroundings.inside(op));
  }
  assignments.use(program.outputs());
}

/// The rows of all processes, cut off above the limit so that products cannot overflow.
std::int64_t axis_size(const Pmap& pmap) {
  return std::clamp<std::int64_t>(axis_size_of(pmap), 1, kMaxDevices + 1);
}

void expect_pairs_below(const Collective& permutation, std::int64_t count) {
  for (const Dims& pair : permutation.groups) {
    if (std::max(pair[0], pair[1]) < count) continue;
    fail("the pair {} is out of range for {} participants", pair, count);
  }
}

void expect_valid_ranks(const Op& op) {
  const auto& collective = op.as<Collective>();
  if (collective.size < 1 || collective.size > kMaxDevices) {
    fail("without axes the size must be from 1 to {}, but is {}", kMaxDevices, collective.size);
  }
  if (op.is(kPpermute)) expect_pairs_below(collective, kMaxDevices);
}

/// The compiler relies on the family, whatever the primitive's own type rule has looked at.
void expect_programs_of_family(const Op& op, Types operands, Types results) {
  if (op.family() == Family::kCall) {
    if (op.programs().empty()) fail("{} needs a nested program", op.name());
    expect_same_types("the arguments", operands, op.programs()[0].input_types());
    expect_same_types("the nested program's results", op.programs()[0].output_types(), results);
  } else if (op.family() != Family::kControl) {
    expect_program_count(op, 0);
  }
}

}  // namespace

Surroundings Surroundings::inside(const Op& op) const {
  Surroundings inner = *this;
  if (!op.is(kPmap)) return inner;
  inner.axes_.push_back({op.as<Pmap>().axis_name, axis_size(op.as<Pmap>())});
  inner.devices_ = std::min<std::int64_t>(devices_ * inner.axes_.back().size, kMaxDevices + 1);
  return inner;
}

void Surroundings::check(const Op& op, Types operands, Types results) const {
  expect_programs_of_family(op, operands, results);
  if (op.family() == Family::kCollective) check_collective(op);
  if (op.is(kPmap) && inside(op).devices_ > kMaxDevices) {
    fail("cannot map {} rows here, since a program has at most {} devices. Use fewer, or use vmap",
         op.as<Pmap>().size, kMaxDevices);
  }
}

void Surroundings::check_collective(const Op& op) const {
  const std::vector<std::string>& names = op.as<Collective>().axes;
  if (names.empty()) {
    if (!axes_.empty()) fail("inside a pmap, a collective must name an axis");
    return expect_valid_ranks(op);
  }
  std::int64_t count = 1;
  for (const std::string& name : names) {
    const auto axis = std::ranges::find(axes_.rbegin(), axes_.rend(), name, &Axis::name);
    // Whatever binds that axis later makes this check.
    if (axis == axes_.rend()) return;
    count = checked_extent(count, axis->size, 0);
  }
  // With too many devices it is the pmap that is at fault.
  if (devices_ <= kMaxDevices) expect_participants(op, count);
}

void expect_participants(const Op& op, std::int64_t count) {
  const auto& collective = op.as<Collective>();
  std::int64_t size = count;
  if (op.is(kPpermute)) {
    expect_pairs_below(collective, count);
  } else if (!collective.groups.empty()) {
    size = collective.groups[0].size();
    if (const std::int64_t members = size * std::ssize(collective.groups); members != count) {
      fail("the groups hold {} participants, but the axes have {}", members, count);
    }
  }
  const bool shapes_need_size = op.is(kAllGather) || op.is(kAllToAll) || op.is(kPsumScatter);
  if (collective.size != size && (collective.size != 0 || shapes_need_size)) {
    fail("this {} is for {} participants, but here it has {}", op.name(), collective.size, size);
  }
}

bool names_ranks(const Program& program) {
  return std::ranges::any_of(program.equations(), [](const Equation& equation) {
    const Op& op = equation.op;
    if (op.family() == Family::kCollective) return op.as<Collective>().axes.empty();
    return std::ranges::any_of(op.programs(), names_ranks);
  });
}

void verify(const Program& program) { verify(program, {}); }

}  // namespace weft::ir
