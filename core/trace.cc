#include "weft/core/trace.h"

#include "weft/ir/primitives.h"

namespace weft::detail {
namespace {

/// Turns every op into an equation, also those on constants: `zeros({1000, 1000})` should fuse into
/// its users, and not be stored with the program.
class Staging : public Interpreter<ir::Var> {
 public:
  explicit Staging(Recorder& recorder) : recorder_(recorder) {}

  bool intercepts(const ir::Op& /*op*/) override { return true; }
  ir::Var lift(const Array& constant) override { return recorder_.capture(constant); }
  std::vector<ir::Var> apply(const ir::Op& op, std::span<const ir::Var> operands) override {
    return recorder_.record(op, {operands.begin(), operands.end()});
  }

 private:
  Recorder& recorder_;
};

}  // namespace

ir::Var Recorder::add_input(ir::Type type) {
  return inputs_.emplace_back(builder_.add_input(std::move(type)));
}

ir::Var Recorder::capture(const Array& array) {
  if (const ir::Scalar* value = literal_value(array)) {
    const auto [entry, is_new] = var_of_literal_.try_emplace({value->dtype, value->bits});
    if (is_new) entry->second = record(ir::kConstant({*value}), {}).front();
    return entry->second;
  }
  const auto [entry, is_new] = var_of_node_.try_emplace(Access::node(array).get());
  if (is_new) {
    entry->second = captured_inputs_.emplace_back(builder_.add_input(array.type()));
    captured_.push_back(with_weakness(array, false));
  }
  return entry->second;
}

std::vector<ir::Var> Recorder::record(const ir::Op& op, std::vector<ir::Var> operands) {
  return builder_.add(op, std::move(operands), current_site().location);
}

Traced Recorder::finish(std::vector<ir::Var> outputs) && {
  captured_inputs_.insert(captured_inputs_.end(), inputs_.begin(), inputs_.end());
  return {std::move(builder_).build(std::move(captured_inputs_), std::move(outputs)),
          std::move(captured_)};
}

Traced trace(const char* name, const FlatFunction& f, std::span<const ir::Type> types) {
  Recorder recorder;
  std::vector<ir::Var> inputs;
  inputs.reserve(types.size());
  for (const ir::Type& type : types) inputs.push_back(recorder.add_input(type));
  std::vector<ir::Var> outputs =
      Staging(recorder).run_flat(name, f, std::move(inputs), {types.begin(), types.end()});
  return std::move(recorder).finish(std::move(outputs));
}

}  // namespace weft::detail
