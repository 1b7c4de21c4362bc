// Recording operations into a `Program`. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/core/bind.h"
#include "weft/ir/program.h"

namespace weft::detail {

/// A program whose first inputs are the arrays that the traced function closed over.
struct Traced {
  ir::Program program;
  Arrays captured;
};

/// A program under construction that may refer to arrays outside it.
class Recorder {
 public:
  ir::Var add_input(ir::Type type);
  /// A variable for an outside array: a literal for a number, and else an extra input.
  ir::Var capture(const Array& array);
  /// Appends an equation at the current site.
  std::vector<ir::Var> record(const ir::Op& op, std::vector<ir::Var> operands);
  const ir::Type& type(ir::Var var) const { return builder_.type(var); }
  Traced finish(std::vector<ir::Var> outputs) &&;

 private:
  ir::ProgramBuilder builder_;
  std::vector<ir::Var> inputs_, captured_inputs_;
  Arrays captured_;
  std::unordered_map<const Node*, ir::Var> var_of_node_;
  std::map<ir::Scalar, ir::Var> var_of_literal_;
};

/// Records every operation that `f` does on inputs of these types. Errors call the trace `name`.
Traced trace(const char* name, const FlatFunction& f, std::span<const ir::Type> types);

/// Gives the trace that `tracer` belongs to one more input, after all that it has so far.
Array add_input_beside(const Array& tracer, const ir::Type& type);

/// `f()`. Where eager ops cannot be deferred, each on a large array is a kernel of its own. So if
/// `size` elements are many, the operations of `f` are compiled together.
Arrays in_one_program(std::int64_t size, const std::function<Arrays()>& f);

/// Whether this thread is inside a call of `trace`.
bool is_tracing();

}  // namespace weft::detail
