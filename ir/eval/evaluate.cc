#include "weft/ir/eval/evaluate.h"

#include <new>
#include <optional>
#include <vector>

#include "weft/base/fail.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/eval/storage.h"

namespace weft::ir {
namespace {

/// For each variable, the last equation that needs it. Outputs are needed beyond them all.
std::vector<std::size_t> last_uses(const Program& program) {
  const std::span<const Equation> equations = program.equations();
  std::vector<std::size_t> last(program.var_count());
  for (std::size_t i = 0; i < equations.size(); ++i) {
    for (const Var var : equations[i].inputs) last[var] = i;
    for (const Var var : equations[i].outputs) last[var] = i;
  }
  for (const Var var : program.outputs()) last[var] = equations.size();
  return last;
}

/// The values of one run of a program. Each is freed after its last use.
class Frame {
 public:
  Frame(const Program& program, std::span<const View> inputs)
      : program_(program), last_uses_(last_uses(program)), values_(program.var_count()) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      values_[program.inputs()[i]].data = inputs[i].data;
    }
  }

  void run_equation(std::size_t index) {
    const Equation& equation = program_.equations()[index];
    const detail::SiteScope site(detail::site_of(equation));
    for (const Var var : equation.outputs) {
      values_[var].owned = allocate_storage(program_.type(var));
      values_[var].data = values_[var].owned.get();
    }
    evaluate(equation.op, views(equation.inputs), views(equation.outputs));
    free_if_last_use(equation.inputs, index);
    free_if_last_use(equation.outputs, index);
  }

  std::vector<View> views(std::span<const Var> vars) const {
    std::vector<View> result;
    result.reserve(vars.size());
    for (const Var var : vars) result.push_back({program_.type(var), values_[var].data});
    return result;
  }

 private:
  struct Value {
    void* data = nullptr;
    Storage owned;
  };

  void free_if_last_use(std::span<const Var> vars, std::size_t index) {
    for (const Var var : vars) {
      if (last_uses_[var] == index) values_[var] = {};
    }
  }

  const Program& program_;
  std::vector<std::size_t> last_uses_;
  std::vector<Value> values_;
};

}  // namespace

Storage allocate_storage(const Type& type) {
  Storage storage(new (std::nothrow) char[type.bytes()]);
  if (!storage) detail::fail("out of memory for an array of type {}", type);
  return storage;
}

void evaluate(const Op& op, std::span<const View> operands, std::span<const View> results) {
  std::optional<SubnormalScope> keep;
  if (op.programs().empty() && subnormals_for(operands, results) == Subnormals::kKeep) {
    keep.emplace(Subnormals::kKeep);
  }
  op.primitive()->evaluate(op, operands, results);
}

void evaluate(const Program& program, std::span<const View> inputs, std::span<const View> outputs) {
  detail::invariant(
      inputs.size() == program.inputs().size() && outputs.size() == program.outputs().size(),
      "a program is evaluated with one view for each input and output");
  Frame frame(program, inputs);
  for (std::size_t i = 0; i < program.equations().size(); ++i) frame.run_equation(i);
  const std::vector<View> values = frame.views(program.outputs());
  for (std::size_t i = 0; i < outputs.size(); ++i) copy_bytes(values[i], outputs[i]);
}

}  // namespace weft::ir
