// Programs as text, in the manner of a jaxpr:
//
//   { lambda a:f32[3] b:i32[] . let
//       c:f32[3] = mul a 0.5:f32
//       d:f32[] = reduce_sum[axes=[0]] c
//       e:f32[] = cond b d
//         { lambda f:f32[] . let
//           in (f) }
//     in (e) }
//
// Scalar constants appear where they are used, and every number reads back to the same bits.
#include <cmath>
#include <limits>
#include <ostream>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <fmt/format.h>

#include "weft/ir/primitives.h"
#include "weft/ir/program.h"

namespace weft::ir {
namespace {

std::string text_of(bool value) { return value ? "true" : "false"; }
std::string text_of(std::int64_t value) { return std::to_string(value); }
std::string text_of(const std::string& value) { return fmt::format("{:?}", value); }
std::string text_of(DType value) { return std::string(format_as(value)); }
std::string text_of(const Dims& value) { return format_as(value); }
std::string text_of(const Closure& value) { return '@' + text_of(value.name); }
std::string text_of(const HostArray& value) { return format_as(value.type); }

std::string text_of(const Scalar& value) {
  const Scalar plain_nan = Scalar::of(std::numeric_limits<float>::quiet_NaN()).astype(value.dtype);
  if (std::isnan(value.as<double>()) && value != plain_nan) {
    return fmt::format("nan({:#x}):{}", value.bits, value.dtype);
  }
  return fmt::format("{}:{}", value, value.dtype);
}

template <class T>
std::string text_of(const std::vector<T>& list) {
  std::string text;
  for (const T& item : list) text += (text.empty() ? "" : ",") + text_of(item);
  return '[' + text + ']';
}

std::string text_of_op(const Op& op) {
  std::string fields;
  for (const Attribute& attribute : op.attributes()) {
    fields += fmt::format("{}{}={}", fields.empty() ? "" : " ", attribute.name,
                          std::visit([](const auto& x) { return text_of(x); }, attribute.value));
  }
  return fields.empty() ? std::string(op.name()) : fmt::format("{}[{}]", op.name(), fields);
}

class Printer {
 public:
  void print(const Program& program, int indent) {
    Scope scope{program, std::vector<std::string>(program.var_count(), "?")};
    text_ += "{ lambda ";
    print_binders(scope, program.inputs());
    text_ += ". let";
    for (const Equation& equation : program.equations()) print(scope, equation, indent + 4);
    new_line(indent + 2);
    text_ += "in (";
    for (const char* separator = ""; const Var output : program.outputs()) {
      text_ += std::exchange(separator, ", ") + scope.names[output];
    }
    text_ += ") }";
  }

  std::string text() && { return std::move(text_); }

 private:
  struct Scope {
    const Program& program;
    std::vector<std::string> names;
  };

  void print(Scope& scope, const Equation& equation, int indent) {
    if (equation.op.is(kConstant)) {
      scope.names[equation.outputs[0]] = text_of(equation.op.as<Constant>().value);
      return;
    }
    new_line(indent);
    print_binders(scope, equation.outputs);
    text_ += "= " + text_of_op(equation.op);
    for (const Var input : equation.inputs) text_ += ' ' + scope.names[input];
    for (const Program& nested : equation.op.programs()) {
      new_line(indent + 2);
      print(nested, indent + 2);
    }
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
};

}  // namespace

std::string format_as(const Program& program) {
  Printer printer;
  printer.print(program, 0);
  return std::move(printer).text();
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  return out << format_as(program);
}

}  // namespace weft::ir
