// The primitives that hold nested programs: calls, branches, loops and pmap. Also those that only
// steer the compiler: barrier and reshard.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "weft/base/lists.h"
#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/eval/storage.h"
#include "weft/ir/mesh.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"

namespace weft::ir {
namespace {

using detail::fail;

/// The type of one row of an operand that must have `rows` of them.
Type row_type(const Type& operand, std::int64_t rows) {
  if (operand.rank() == 0 || operand.shape[0] != rows) {
    fail("{} must have a leading axis of extent {}", operand, rows);
  }
  return {operand.dtype, subrange(operand.shape, 1, operand.rank())};
}

Type stacked_type(const Type& row, std::int64_t rows) {
  return {row.dtype, inserted(row.shape, 0, rows)};
}

/// The state of a loop. It lives in the results, and each trip first writes the next state here.
class Carry {
 public:
  Carry(Views initial, Views results) : current_(results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      copy_bytes(initial[i], results[i]);
      storage_.push_back(allocate_storage(results[i].type));
      next_.push_back({results[i].type, storage_.back().get()});
    }
  }

  /// The inputs of the loop's programs: the constants, then the state.
  std::vector<View> after(Views constants) const {
    std::vector<View> views(constants.begin(), constants.end());
    for (const View& view : current_) views.push_back(view);
    return views;
  }

  const std::vector<View>& next() const { return next_; }

  void advance() const {
    for (std::size_t i = 0; i < next_.size(); ++i) copy_bytes(next_[i], current_[i]);
  }

 private:
  Views current_;
  std::vector<Storage> storage_;
  std::vector<View> next_;
};

std::vector<Type> call_type(const Op& op, Types operands) {
  expect_program_count(op, 1);
  expect_same_types("the arguments", operands, op.programs()[0].input_types());
  return op.programs()[0].output_types();
}

void evaluate_call(const Op& op, Views operands, Views results) {
  evaluate(op.programs()[0], operands, results);
}

std::vector<Type> barrier_type(const Op& op, Types operands) {
  expect_program_count(op, 0);
  return {operands.begin(), operands.end()};
}

void evaluate_identity(const Op& /*op*/, Views operands, Views results) {
  for (std::size_t i = 0; i < operands.size(); ++i) copy_bytes(operands[i], results[i]);
}

std::vector<Type> reshard_type(const Op& op, Types operands) {
  const auto& [mesh, splits] = op.as<Reshard>();
  expect_operand_count(op, operands, 1);
  const std::vector<MeshAxis> axes = axes_of(mesh);
  if (std::ssize(splits) > operands[0].rank()) {
    fail("the sharding describes {} axes, but the array's shape is {}", splits.size(),
         operands[0].shape);
  }
  for (const std::string& name : splits) {
    if (name.empty()) continue;
    if (std::ranges::count(axes, name, &MeshAxis::name) == 0) {
      fail("the mesh has no axis \"{}\"", name);
    }
    if (std::ranges::count(splits, name) > 1) {
      fail("mesh axis \"{}\" can split only one axis of an array", name);
    }
  }
  return barrier_type(op, operands);
}

std::vector<Type> cond_type(const Op& op, Types operands) {
  if (op.programs().empty()) fail("cond needs a nested program for each branch, but has none");
  expect_at_least(op, operands, 1);
  if (operands[0] != Type{i32, {}}) fail("the index must be i32[], but is {}", operands[0]);
  std::vector<Type> results = op.programs()[0].output_types();
  for (const Program& branch : op.programs()) {
    expect_same_types("the arguments of a branch", operands.subspan(1), branch.input_types());
    expect_same_types("the results of a branch", branch.output_types(), results);
  }
  return results;
}

void evaluate_cond(const Op& op, Views operands, Views results) {
  const auto last = static_cast<std::int32_t>(op.programs().size()) - 1;
  const std::int32_t index = std::clamp(*operands[0].as<std::int32_t>(), 0, last);
  evaluate(op.programs()[index], operands.subspan(1), results);
}

std::vector<Type> while_type(const Op& op, Types operands) {
  const auto [constants, max_steps] = op.as<While>();
  expect_program_count(op, 2);
  if (constants < 0) fail("a loop cannot have {} constants", constants);
  if (max_steps < -1) fail("max_steps is {}, but must be a count or -1", max_steps);
  expect_at_least(op, operands, constants);
  const Program &test = op.programs()[0], &body = op.programs()[1];
  const Type predicate{bool_, {}};
  expect_same_types("the arguments of the test", operands, test.input_types());
  expect_same_types("the results of the test", test.output_types(), {&predicate, 1});
  expect_same_types("the arguments of the body", operands, body.input_types());
  expect_same_types("the results of the body", body.output_types(), operands.subspan(constants));
  return body.output_types();
}

void evaluate_while(const Op& op, Views operands, Views results) {
  const std::int64_t constants = op.as<While>().constants;
  const Carry carry(operands.subspan(constants), results);
  const std::vector<View> inputs = carry.after(operands.first(constants));
  const Type predicate_type{bool_, {}};
  bool proceed = false;
  const View predicate{predicate_type, &proceed};
  while (true) {
    evaluate(op.programs()[0], inputs, {&predicate, 1});
    if (!proceed) return;
    evaluate(op.programs()[1], inputs, carry.next());
    carry.advance();
  }
}

std::vector<Type> scan_type(const Op& op, Types operands) {
  const auto& scan = op.as<Scan>();
  expect_program_count(op, 1);
  if (std::min({scan.constants, scan.carries, scan.length}) < 0) {
    fail("a scan cannot have {} constants, {} carries and {} steps", scan.constants, scan.carries,
         scan.length);
  }
  const std::int64_t first_xs = checked_extent(1, scan.constants, scan.carries);
  expect_at_least(op, operands, first_xs);
  std::vector<Type> inputs(operands.begin(), operands.end());
  for (Type& input : std::span(inputs).subspan(first_xs)) input = row_type(input, scan.length);
  expect_same_types("the arguments of the body", inputs, op.programs()[0].input_types());

  std::vector<Type> results = op.programs()[0].output_types();
  expect_same_types("the carries that the body gives",
                    std::span(results).first(std::min(scan.carries, std::ssize(results))),
                    operands.subspan(scan.constants, scan.carries));
  for (Type& y : std::span(results).subspan(scan.carries)) y = stacked_type(y, scan.length);
  return results;
}

/// Appends one row of each stacked array. The rows belong to the last of the body's `vars`.
void append_rows(std::vector<View>& views, Views stacked, std::int64_t row, const Program& body,
                 std::span<const Var> vars) {
  for (const View& whole : stacked) {
    const Type& type = body.type(vars[views.size()]);
    views.push_back({type, element_at(whole, row * type.size())});
  }
}

void evaluate_scan(const Op& op, Views operands, Views results) {
  const auto& scan = op.as<Scan>();
  const Program& body = op.programs()[0];
  const Carry carry(operands.subspan(scan.constants), results.first(scan.carries));
  for (std::int64_t step = 0; step < scan.length; ++step) {
    const std::int64_t row = scan.reverse ? scan.length - 1 - step : step;
    std::vector<View> inputs = carry.after(operands.first(scan.constants));
    std::vector<View> outputs = carry.next();
    append_rows(inputs, operands.subspan(inputs.size()), row, body, body.inputs());
    append_rows(outputs, results.subspan(outputs.size()), row, body, body.outputs());
    evaluate(body, inputs, outputs);
    carry.advance();
  }
}

void expect_devices(const Pmap& pmap) {
  if (pmap.size < 1) fail("cannot map over {} rows: each device takes one", pmap.size);
  if (is_over_mesh(pmap)) {
    const auto is_own = [&](const MeshAxis& axis) {
      return axis.name == pmap.axis_name && axis.size == pmap.size;
    };
    if (std::ranges::any_of(axes_of(pmap.devices), is_own)) return;
    fail("the mesh has no axis \"{}\" of size {}", pmap.axis_name, pmap.size);
  }
  // The list may hold devices of other processes too, which map rows of their own.
  if (!pmap.devices.empty() && std::ssize(pmap.devices) < pmap.size) {
    fail("there are {} rows, but {} devices", pmap.size, pmap.devices.size());
  }
  if (const auto repeated = detail::repeated_item(pmap.devices)) {
    fail("{} is listed twice, but the devices must be distinct", *repeated);
  }
}

void expect_flags(const char* name, const Dims& flags) {
  if (std::ranges::all_of(flags, [](std::int64_t flag) { return flag == 0 || flag == 1; })) return;
  fail("{} is {}, but may hold only 0 and 1", name, flags);
}

std::vector<Type> pmap_type(const Op& op, Types operands) {
  const auto& pmap = op.as<Pmap>();
  expect_program_count(op, 1);
  expect_devices(pmap);
  expect_flags("in_mapped", pmap.in_mapped);
  expect_flags("out_mapped", pmap.out_mapped);
  expect_operand_count(op, operands, pmap.in_mapped.size());
  std::vector<Type> inputs(operands.begin(), operands.end());
  for (int i = 0; i < pmap.in_mapped.size(); ++i) {
    if (pmap.in_mapped[i] != 0) inputs[i] = row_type(inputs[i], pmap.size);
  }
  std::vector<Type> results = call_type(op, inputs);
  if (std::ssize(results) != pmap.out_mapped.size()) {
    fail("out_mapped is {}, but there are {} results", pmap.out_mapped, results.size());
  }
  for (int i = 0; i < pmap.out_mapped.size(); ++i) {
    if (pmap.out_mapped[i] != 0) results[i] = stacked_type(results[i], pmap.size);
  }
  return results;
}

void evaluate_pmap(const Op& /*op*/, Views /*operands*/, Views /*results*/) {
  fail(
      "the reference evaluator has no devices; compile the program, or use vmap with an axis_name");
}

constexpr Primitive::Definition control(decltype(Primitive::Definition::type) type,
                                        decltype(Primitive::Definition::evaluate) evaluate) {
  return {.family = Family::kControl, .type = type, .evaluate = evaluate};
}

}  // namespace

const Primitive kCall("call",
                      {.family = Family::kCall, .type = call_type, .evaluate = evaluate_call});
const Primitive kBarrier("barrier", control(barrier_type, evaluate_identity));
const PrimitiveWith<Reshard> kReshard("reshard", control(reshard_type, evaluate_identity));
const Primitive kCond("cond", control(cond_type, evaluate_cond));
const PrimitiveWith<While> kWhile("while", control(while_type, evaluate_while));
const PrimitiveWith<Scan> kScan("scan", control(scan_type, evaluate_scan));
const PrimitiveWith<Pmap> kPmap("pmap", control(pmap_type, evaluate_pmap));

}  // namespace weft::ir
