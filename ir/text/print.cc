// Programs as text, in the manner of a jaxpr. docs/ir-text.md has the grammar.
//
//   weft_ir 1
//   { lambda a:f32[3] b:i32[] . let
//       c:f32[3] = mul a 0.5:f32
//       d:f32[] = reduce_sum[axes=[0]] c
//       e:f32[] = cond b d
//         { lambda f:f32[] . let
//           in (f) }
//     in (e) }
#include "weft/ir/text/print.h"

#include <algorithm>
#include <ostream>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <fmt/format.h>

#include "weft/ir/primitives.h"
#include "weft/ir/program.h"
#include "weft/ir/text/closures.h"
#include "weft/ir/text/values.h"

namespace weft::ir {
namespace {

/// For each equation, whether it is a constant that can be written where it is used. The parser
/// puts such a number just in front of its first user, and only once in a program. Traces do the
/// same, so their constants all qualify. Any other keeps its line, and so its place.
std::vector<bool> find_literals(const Program& program) {
  const std::span<const Equation> equations = program.equations();
  std::vector<bool> is_literal(equations.size());
  std::set<Scalar> written;
  for (std::size_t user = 0; user <= equations.size(); ++user) {
    std::span<const Var> operands =
        user < equations.size() ? equations[user].inputs : program.outputs();
    for (std::size_t i = user; i-- > 0 && equations[i].op.is(kConstant);) {
      const Scalar& value = equations[i].op.as<Constant>().value;
      const auto use = std::ranges::find(operands, equations[i].outputs[0]);
      if (use == operands.end() || !written.insert(value).second) break;
      is_literal[i] = true;
      operands = {operands.begin(), use};
    }
  }
  return is_literal;
}

class Printer {
 public:
  void print(const Program& program, int indent) {
    Scope scope{program, std::vector<std::string>(program.var_count(), "?")};
    text_ += "{ lambda ";
    print_binders(scope, program.inputs());
    text_ += ". let";
    const std::vector<bool> is_literal = find_literals(program);
    for (std::size_t i = 0; const Equation& equation : program.equations()) {
      if (is_literal[i++]) {
        scope.names[equation.outputs[0]] = text_of_value(equation.op.as<Constant>().value);
      } else {
        print(scope, equation, indent + 4);
      }
    }
    new_line(indent + 2);
    text_ += "in (";
    for (const char* separator = ""; const Var output : program.outputs()) {
      text_ += std::exchange(separator, ", ") + scope.names[output];
    }
    text_ += ") }";
  }

  void print(const Op& op) {
    text_ += is_name(op.name()) ? std::string(op.name()) : in_quotes(op.name());
    const std::vector<Attribute> attributes = op.attributes();
    for (char separator = '['; const auto& [name, value] : attributes) {
      const auto* closure = std::get_if<Closure>(&value);
      text_ += fmt::format("{}{}={}", std::exchange(separator, ' '), name,
                           closure ? text_of(*closure) : text_of_value(value));
    }
    if (!attributes.empty()) text_ += ']';
  }

  std::string text() && { return std::move(text_); }

 private:
  struct Scope {
    const Program& program;
    std::vector<std::string> names;
  };

  void print(Scope& scope, const Equation& equation, int indent) {
    new_line(indent);
    print_binders(scope, equation.outputs);
    text_ += "= ";
    print(equation.op);
    for (const Var input : equation.inputs) text_ += ' ' + scope.names[input];
    for (const Program& nested : equation.op.programs()) {
      new_line(indent + 2);
      print(nested, indent + 2);
    }
  }

  std::string text_of(const Closure& closure) {
    const std::int64_t number = closure_numbers_.number_of(closure);
    return '@' + in_quotes(closure.name) + (number == 1 ? "" : fmt::format(":{}", number));
  }

  void print_binders(Scope& scope, std::span<const Var> vars) {
    for (const Var var : vars) {
      scope.names[var] = fresh_name();
      text_ += fmt::format("{}:{} ", scope.names[var], scope.program.type(var));
    }
  }

  /// a to z, then a1 to z1 and so on, none of which is a keyword or a number.
  std::string fresh_name() {
    const int round = names_used_ / 26;
    const std::string letter(1, static_cast<char>('a' + names_used_++ % 26));
    return round == 0 ? letter : letter + std::to_string(round);
  }

  void new_line(int indent) { text_.append(1, '\n').append(indent, ' '); }

  std::string text_;
  int names_used_ = 0;
  ClosureNumbers closure_numbers_;
};

}  // namespace

std::string text_of_op(const Op& op) {
  Printer printer;
  printer.print(op);
  return std::move(printer).text();
}

std::string format_as(const Program& program) {
  Printer printer;
  printer.print(program, 0);
  return fmt::format("{} {}\n{}", kFormatName, kFormatVersion, std::move(printer).text());
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  return out << format_as(program);
}

}  // namespace weft::ir
