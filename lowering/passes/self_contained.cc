#include "weft/lowering/passes/self_contained.h"

#include <map>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/ir/wrappers.h"
#include "weft/lowering/passes/formulas.h"

namespace weft::lowering {
namespace {

// What cannot be exported.

/// Null if the op can be exported.
const char* obstacle_in(const ir::Op& op) {
  if (op.is(ir::kCallback)) return "calls back into C++: remove the callback or the print";
  if (op.primitive()->user_rules) return "is C++ code: give the primitive an .expand rule";
  if (op.is(ir::kCaptured)) return "is an array that is being traced: make that an argument";
  if (op.is(ir::kPmap) || op.is(ir::kReshard) || op.family() == ir::Family::kCollective)
    return "needs devices, and an exported function runs on one thread: map with vmap instead";
  return nullptr;
}

void refuse_obstacles(const ir::Program& program) {
  for (const ir::Equation& equation : program.equations()) {
    if (const char* obstacle = obstacle_in(equation.op)) {
      const detail::SiteScope site({detail::current_site().operation, equation.location});
      detail::fail("cannot export `{}`, which {}", equation.op.name(), obstacle);
    }
    for (const ir::Program& nested : equation.op.programs()) refuse_obstacles(nested);
  }
}

// Calls that become ordinary equations.

ir::Vars check_without_values(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  std::string message = op.as<ir::Check>().message;
  for (std::size_t i = 1; i < inputs.size(); ++i) message.replace(message.find("{}"), 2, "?");
  if (const Location& place = rewriter.old_equation().location; place.line() > 0)
    message = fmt::format("{}:{}: {}", place.file_name(), place.line(), message);
  ir::Var holds = inputs[0];
  if (const int rank = rewriter.type(holds).rank(); rank > 0)
    holds = rewriter.add(ir::kReduceMin({Dims::range(0, rank)}), {holds});
  return rewriter.add_all(ir::kCheck({std::move(message)}), {holds});
}

ir::Vars multiply_window_by_window(ir::Rewriter& rewriter, const ir::Op& op,
                                   const ir::Vars& inputs) {
  const ir::Windows& windows = op.as<ir::Windows>();
  const Symbols operands = symbols_of(&rewriter, inputs);
  const ir::Type factors = operands[1].type();
  if (factors.size() == 0) return {inputs[0]};
  const Shape grid = ir::subrange(factors.shape, 0, factors.rank() - windows.window.size());
  const std::int64_t count = ir::product(grid);
  Symbols lists = {operands[1].reshape(ir::join(count, windows.window))};
  for (const Symbol& index : detail::from(operands, 2))
    lists.push_back(index.apply(ir::kBroadcast({grid})).reshape({count}));

  const auto multiply_one = [&](const Symbols& constants, const Symbols& carries, Symbol trip) {
    ir::Rewriter& body = *trip.rewriter;
    const ir::Vars rows =
        detail::each(constants, [&](Symbol list) { return body.read_row(list.var, trip.var); });
    const ir::Vars array = {carries[0].var}, start = detail::from(rows, 1);
    const ir::Var old = body.add(ir::kGather(windows), detail::joined(array, start));
    const ir::Vars product = {body.add(ir::kMul, {old, rows[0]})};
    return symbols_of(
        &body, body.add_all(ir::kScatterSet(windows), detail::joined(array, product, start)));
  };
  return vars_of(counted_loop(count, lists, {operands[0]}, multiply_one));
}

std::optional<ir::Vars> replace_call(ir::Rewriter& rewriter, const ir::Op& op,
                                     const ir::Vars& inputs) {
  if (op.is(ir::kCustomLinear)) return zeros_for_zeros(rewriter, op, inputs);
  if (op.is(ir::kScatterMul) && is_complex(rewriter.type(inputs[0]).dtype))
    return multiply_window_by_window(rewriter, op, inputs);
  return std::nullopt;
}

std::optional<ir::Vars> replace_check(ir::Rewriter& rewriter, const ir::Op& op,
                                      const ir::Vars& inputs) {
  if (!op.is(ir::kCheck)) return std::nullopt;
  return check_without_values(rewriter, op, inputs);
}

// Arrays that become inputs.

/// In the order of their first use, each once.
class Arrays {
 public:
  explicit Arrays(std::span<const ir::Program> programs) { add(programs); }

  const std::vector<ir::HostArray>& list() const { return list_; }
  std::size_t position_of(const ir::HostArray& array) const { return positions_.at(key_of(array)); }

 private:
  using Key = std::pair<const void*, std::string>;
  static Key key_of(const ir::HostArray& array) {
    return {array.elements.get(), format_as(array.type)};
  }

  void add(std::span<const ir::Program> programs) {
    for (const ir::Program& program : programs) {
      for (const ir::Equation& equation : program.equations()) {
        add(equation.op.programs());
        if (!equation.op.is(ir::kArray)) continue;
        const ir::HostArray& array = equation.op.as<ir::Data>().value;
        if (positions_.emplace(key_of(array), list_.size()).second) list_.push_back(array);
      }
    }
  }

  std::vector<ir::HostArray> list_;
  std::map<Key, std::size_t> positions_;
};

ir::Op with_more_constants(const ir::Op& op, std::int64_t count) {
  const auto add_to = [&](auto params) {
    params.constants += count;
    return op.with(params);
  };
  if (op.is(ir::kWhile)) return add_to(op.as<ir::While>());
  return op.is(ir::kScan) ? add_to(op.as<ir::Scan>()) : op;
}

/// The program with these as its first inputs. It passes them on to its loops and branches.
ir::Program taking(const Arrays& arrays, const ir::Program& program) {
  ir::ProgramBuilder builder;
  const ir::Vars given = detail::each(
      arrays.list(), [&](const ir::HostArray& array) { return builder.add_input(array.type); });
  const auto var_of = [&](const ir::HostArray& array) { return given[arrays.position_of(array)]; };
  ir::Vars renamed(program.var_count());
  for (const ir::Var input : program.inputs())
    renamed[input] = builder.add_input(program.type(input));

  for (auto [op, inputs, outputs, location] : program.equations()) {
    if (op.is(ir::kArray)) {
      renamed[outputs[0]] = var_of(op.as<ir::Data>().value);
      continue;
    }
    inputs = detail::picked(renamed, inputs);
    if (const Arrays inner(op.programs()); !inner.list().empty()) {
      const ir::Vars passed = detail::each(inner.list(), var_of);
      inputs.insert(inputs.begin() + (op.is(ir::kCond) ? 1 : 0), passed.begin(), passed.end());
      op = ir::map_programs(with_more_constants(op, std::ssize(passed)),
                            [&](const ir::Program& nested) { return taking(inner, nested); });
    }
    const ir::Vars results = builder.add(op, inputs, location);
    for (std::size_t i = 0; i < results.size(); ++i) renamed[outputs[i]] = results[i];
  }
  return std::move(builder).build(detail::picked(renamed, program.outputs()));
}

}  // namespace

ir::Vars zeros_for_zeros(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  for (const ir::Var tangent : detail::from(inputs, op.as<ir::CustomLinear>().residuals)) {
    rewriter.add_all(ir::kCheck({"forward mode cannot differentiate a custom_vjp function"}),
                     {Symbol{&rewriter, tangent}.equals(0).var});
  }
  const auto operands = detail::each(inputs, [&](ir::Var var) { return rewriter.type(var); });
  return detail::each(op.result_types(operands),
                      [&](const ir::Type& type) { return rewriter.filled(type, {}); });
}

SelfContained self_contained(const ir::Program& program) {
  refuse_obstacles(program);
  const ir::Program replaced = ir::eliminate_dead_code(
      ir::replace_equations(ir::replace_equations(program, replace_call), replace_check));
  const Arrays arrays({&replaced, 1});
  return {taking(arrays, replaced), arrays.list()};
}

}  // namespace weft::lowering
