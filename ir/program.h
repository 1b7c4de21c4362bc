// The intermediate representation: a list of typed equations, each applying one op.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/error.h"
#include "weft/ir/op.h"
#include "weft/ir/type.h"

namespace weft::ir {

/// A variable of one program, assigned once. They are numbered from 0, so they index vectors.
using Var = int;

struct Equation {
  Op op;
  std::vector<Var> inputs;
  std::vector<Var> outputs;
  /// The line of the user's program that this equation comes from.
  Location location;
};

/// A function from arrays to arrays. It is closed: all that it reads is an input. Immutable, cheap
/// to copy and safe to share between threads.
class Program {
 public:
  /// The variables that the arguments are bound to.
  std::span<const Var> inputs() const;
  /// An output may be an input, and may be repeated.
  std::span<const Var> outputs() const;
  /// In the order in which they run.
  std::span<const Equation> equations() const;

  /// One more than the greatest variable.
  int var_count() const;
  /// The types of variables.
  const Type& type(Var var) const;
  std::vector<Type> types(std::span<const Var> vars) const;
  std::vector<Type> input_types() const { return types(inputs()); }
  std::vector<Type> output_types() const { return types(outputs()); }

  /// Whether it prints or checks anything, in nested programs too.
  bool has_effects() const;
  /// Whether it applies a `weft::Primitive`, in nested programs too.
  bool has_user_ops() const;
  /// The axis names that collectives in here use, and that no `pmap` in here binds.
  std::span<const std::string> free_axes() const;

 private:
  friend class ProgramBuilder;
  struct Body;
  explicit Program(std::shared_ptr<const Body> body);
  std::shared_ptr<const Body> body_;
};

/// Makes a program, checking the types of each equation as it is added.
class ProgramBuilder {
 public:
  /// Appends an input and gives its variable.
  Var add_input(Type type);
  /// Appends an equation and gives its outputs.
  std::vector<Var> add(Op op, std::vector<Var> inputs, Location location);
  /// Appends all equations of `program`, applied to `inputs`, and gives its outputs.
  std::vector<Var> add_all(const Program& program, std::span<const Var> inputs);

  /// What has been added so far.
  const Type& type(Var var) const { return types_[var]; }
  std::span<const Var> inputs() const { return inputs_; }
  std::span<const Equation> equations() const { return equations_; }

  /// The finished program.
  Program build(std::vector<Var> outputs) &&;
  /// Likewise, with the inputs in another order.
  Program build(std::vector<Var> inputs, std::vector<Var> outputs) &&;

 private:
  std::vector<Type> types_;
  std::vector<Var> inputs_;
  std::vector<Equation> equations_;
};

/// Throws `Error` unless each variable is assigned once, before its uses, with the right type, and
/// each collective fits the `pmap`s around it.
void verify(const Program& program);

/// The program as text, which `parse` reads back exactly. It also lets fmt print a program.
std::string format_as(const Program& program);
std::ostream& operator<<(std::ostream& out, const Program& program);

struct ParseOptions {
  /// What errors call the text, as in "model.ir:3:7: ...". By default they name the caller's line.
  std::string file_name = {};
  /// Callbacks and custom derivative rules are C++ code, of which the text has only the names. They
  /// are taken from this program, and must be used on the same types as there.
  std::optional<Program> closures_from = {};
};

/// Reads and verifies a program. A mistake throws `Error` with its line and column in the text. The
/// equations get the caller's location.
Program parse(std::string_view text, const ParseOptions& options = {},
              Location location = Location::current());

}  // namespace weft::ir

namespace weft::detail {

/// What an error about an equation begins with.
inline Site site_of(const ir::Equation& equation) {
  return {equation.op.primitive().name(), equation.location};
}

}  // namespace weft::detail
