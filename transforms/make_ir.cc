#include "weft/transforms/make_ir.h"

#include <algorithm>

#include "weft/core/trace.h"
#include "weft/ir/custom.h"
#include "weft/ir/fail.h"
#include "weft/ir/lists.h"
#include "weft/transforms/axes.h"

namespace weft::detail {
namespace {

ir::Op holding(const Array& array) { return ir::kArray({{array.type(), host_data(array)}}); }

ir::Program with_captures_held(const char* name, const FlatFunction& f,
                               std::span<const ir::Type> types) {
  const UnboundAxesAllowed unbound_axes_allowed;
  const auto [program, captured] = trace(name, f, types);
  if (captured.empty()) return program;

  ir::ProgramBuilder builder;
  std::vector<ir::Var> inputs = each(captured, [&](const Array& array) {
    return is_tracer(array) ? builder.add_input(array.type())
                            : builder.add(holding(array), {}, current_site().location).front();
  });
  for (const ir::Type& type : types) inputs.push_back(builder.add_input(type));
  std::vector<ir::Var> outputs = builder.add_all(program, inputs);
  return std::move(builder).build(std::move(outputs));
}

}  // namespace

ir::Program program_of(const FlatFunction& f, std::span<const Array> leaves) {
  if (std::ranges::any_of(leaves, is_absent)) throw_empty_array(current_site().location);
  return with_captures_held("make_ir", f, types_of(leaves));
}

ir::Program closed_program(const char* name, const FlatFunction& f,
                           std::span<const ir::Type> types) {
  ir::Program program = with_captures_held(name, f, types);
  if (program.inputs().size() != types.size()) {
    fail("{} captures an array that is being traced: make that an operand", name);
  }
  return program;
}

}  // namespace weft::detail
