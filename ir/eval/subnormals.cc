#include "weft/ir/eval/subnormals.h"

#include <algorithm>
#include <initializer_list>

#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using detail::is_double;

bool is_narrow_float(DType dtype) { return is_inexact(dtype) && !is_double(dtype); }

/// Whether it readily makes a subnormal number, turns one into an ordinary one, or shows it to the
/// user. A learning rate's schedule has none of these.
bool is_sensitive_to_subnormals(const Op& op) {
  const std::initializer_list<const Primitive*> primitives = {
      &kExp, &kExp2, &kErfc,  &kReduceProd, &kCumProd, &kDot,
      &kLog, &kLog2, &kLog10, &kLgamma,     &kCallback};
  return std::ranges::count(primitives, &op.primitive()) > 0;
}

struct FloatUse {
  bool has_narrow_floats = false, has_f64 = false, is_f64_sensitive = false;

  void add(const Program& program) {
    for (Var var = 0; var < program.var_count(); ++var) {
      has_narrow_floats |= is_narrow_float(program.type(var).dtype);
      has_f64 |= is_double(program.type(var).dtype);
    }
    const auto is_f64 = [&](Var var) { return is_double(program.type(var).dtype); };
    for (const Equation& equation : program.equations()) {
      is_f64_sensitive |=
          is_sensitive_to_subnormals(equation.op) && std::ranges::any_of(equation.inputs, is_f64);
      for (const Program& nested : equation.op.programs()) add(nested);
    }
  }
};

}  // namespace

Subnormals subnormals_for(std::span<const View> operands, std::span<const View> results) {
  const auto is_f64 = [](const View& view) { return is_double(view.type.dtype); };
  const auto is_narrow = [](const View& view) { return is_narrow_float(view.type.dtype); };
  const bool keeps =
      std::ranges::any_of(results, is_f64) ||
      (std::ranges::any_of(operands, is_f64) && std::ranges::none_of(results, is_narrow));
  return keeps ? Subnormals::kKeep : Subnormals::kFlush;
}

Subnormals subnormals_for(const Program& program) {
  const auto is_f64 = [&](Var var) { return is_double(program.type(var).dtype); };
  const auto is_f64_array = [&](Var var) { return is_f64(var) && program.type(var).size() > 1; };
  FloatUse use;
  use.add(program);
  const bool keeps = (use.has_f64 && !use.has_narrow_floats) || use.is_f64_sensitive ||
                     std::ranges::any_of(program.inputs(), is_f64_array) ||
                     std::ranges::any_of(program.outputs(), is_f64);
  return keeps ? Subnormals::kKeep : Subnormals::kFlush;
}

}  // namespace weft::ir
