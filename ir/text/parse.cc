// Reads the text that print.cc writes. docs/ir-text.md has the grammar. Each equation is verified
// as it is read, so that an error can say where it is.
#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include <fmt/format.h>

#include "weft/base/large_stack.h"
#include "weft/base/lists.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/analysis/verify.h"
#include "weft/ir/limits.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/program.h"
#include "weft/ir/text/closures.h"
#include "weft/ir/text/scanner.h"
#include "weft/ir/text/values.h"

namespace weft::ir {
namespace {

/// A variable where it is assigned.
struct Binder {
  std::size_t position;
  std::string_view name;
  Type type;
};

/// A program that is being read.
struct Scope {
  const Scope* outer;
  int depth;
  Surroundings surroundings;
  ProgramBuilder builder = {};
  std::unordered_map<std::string_view, Var> variables = {};
  std::map<Scalar, Var> literals = {};

  bool is_assigned_outside(std::string_view name) const {
    return outer && (outer->variables.contains(name) || outer->is_assigned_outside(name));
  }
};

bool is_variable(std::string_view word) {
  return is_name(word) && word != "in" && !is_numeral(word);
}

/// A name that two primitives have gives null. `source` adds those that a pass wraps around code.
std::unordered_map<std::string_view, const Primitive*> primitives_by_name(
    const std::optional<Program>& source) {
  std::unordered_map<std::string_view, const Primitive*> by_name;
  for (const Primitive* primitive : all_primitives()) {
    const auto [entry, is_new] = by_name.try_emplace(primitive->name(), primitive);
    if (!is_new) entry->second = nullptr;
  }
  const auto add_if_new = [&](const Op& op) {
    by_name.try_emplace(op.name(), &op.primitive());
    return false;
  };
  if (source) any_op(*source, add_if_new);
  return by_name;
}

std::string listed_names(std::span<const Attribute> attributes) {
  std::string text;
  for (const Attribute& attribute : attributes) {
    text += fmt::format("{}`{}`", text.empty() ? "" : ", ", attribute.name);
  }
  return text;
}

class Parser {
 public:
  Parser(std::string_view text, const ParseOptions& options, Location location)
      : scanner_(text, options.file_name),
        closures_(options.closures_from),
        location_(location),
        primitives_(primitives_by_name(options.closures_from)) {}

  Program read_text() {
    read_version();
    Program program = read_program({.outer = nullptr, .depth = 0, .surroundings = {}});
    if (!scanner_.is_at_end()) scanner_.fail_expecting("the end of the text");
    return program;
  }

 private:
  /// A text without one has version 1, for ever.
  void read_version() {
    if (!scanner_.accept(kFormatName)) return;
    const std::size_t position = scanner_.position();
    const std::int64_t version = read_integer(scanner_);
    if (version >= 1 && version <= kFormatVersion) return;
    scanner_.fail_at(position,
                     fmt::format("expected a version from 1 to {}, but found {}{}", kFormatVersion,
                                 version, version < 1 ? "" : ", which needs a newer Weft"));
  }

  Program read_program(Scope scope) {
    if (scope.depth > kMaxNesting) {
      scanner_.fail_at(scanner_.position(),
                       fmt::format("programs cannot be nested more than {} deep", kMaxNesting));
    }
    scanner_.expect('{', "`{ lambda`");
    if (!scanner_.accept("lambda")) scanner_.fail_expecting("`lambda`");
    // `let` is no reserved word, but here it shows that the dot was forgotten.
    while (is_variable(scanner_.peek_word()) && (scanner_.peek_word() != "let" || follows(':'))) {
      const Binder input = read_binder();
      assign(scope, input, scope.builder.add_input(input.type));
    }
    scanner_.expect('.', "an input such as `x:f32[3]`, or `. let`");
    if (!scanner_.accept("let")) scanner_.fail_expecting("`let`");
    while (!scanner_.accept("in")) read_equation(scope);
    std::vector<Var> outputs;
    scanner_.read_list('(', ')', [&] { outputs.push_back(read_operand(scope)); });
    scanner_.expect('}');
    return std::move(scope.builder).build(std::move(outputs));
  }

  void read_equation(Scope& scope) {
    const std::size_t start = scanner_.position();
    std::vector<Binder> results;
    while (is_variable(scanner_.peek_word())) results.push_back(read_binder());
    scanner_.expect('=', results.empty() ? "an equation, or `in` and the outputs" : "`=`");

    const std::size_t op_position = scanner_.position();
    Op op = read_op();
    std::vector<Var> operands;
    while (sees_operand(scope)) operands.push_back(read_operand(scope));
    std::vector<Program> programs;
    while (scanner_.sees('{')) {
      programs.push_back(read_program({&scope, scope.depth + 1, scope.surroundings.inside(op)}));
    }
    if (!programs.empty()) op = op.with_programs(std::move(programs));
    // A stray symbol has cut the operands short, which the type rule would only obscure.
    if (!scanner_.sees('=') && scanner_.peek_word().empty()) {
      scanner_.fail_expecting("an operand, an equation, or `in` and the outputs");
    }

    std::vector<Var> outputs;
    scanner_.blame(op_position, [&] { outputs = add_verified(scope, op, operands); });
    scanner_.blame(start, [&] {
      expect_same_types(fmt::format("the results of {}", op.name()),
                        detail::each(results, [](const Binder& result) { return result.type; }),
                        types_of(scope, outputs));
    });
    for (std::size_t i = 0; i < results.size(); ++i) assign(scope, results[i], outputs[i]);
  }

  std::vector<Var> add_verified(Scope& scope, const Op& op,
                                const std::vector<Var>& operands) const {
    const detail::SiteScope site({op.primitive().name(), {}});
    std::vector<Var> outputs = scope.builder.add(op, operands, location_);
    const std::vector<Type> inputs = types_of(scope, operands), results = types_of(scope, outputs);
    scope.surroundings.check(op, inputs, results);
    closures_.check_use(op, inputs, results);
    return outputs;
  }

  static std::vector<Type> types_of(const Scope& scope, const std::vector<Var>& vars) {
    return detail::each(vars, [&](Var var) { return scope.builder.type(var); });
  }

  // Variables.

  Binder read_binder() {
    const std::size_t position = scanner_.position();
    const std::string_view name = scanner_.take_word();
    if (!scanner_.accept(':')) {
      scanner_.fail_expecting(fmt::format("`:` and a type, as in `{}:f32[3]`", name));
    }
    Type type = read_type(scanner_);
    scanner_.accept(',');
    return {position, name, std::move(type)};
  }

  void assign(Scope& scope, const Binder& binder, Var var) const {
    if (scope.variables.try_emplace(binder.name, var).second) return;
    scanner_.fail_at(binder.position,
                     fmt::format("expected a new name, but `{}` is assigned already", binder.name));
  }

  /// Whether the symbol comes after the next word.
  bool follows(char symbol) const {
    Scanner ahead = scanner_;
    ahead.take_word();
    return ahead.sees(symbol);
  }

  /// Line breaks mean nothing, so the operands end where the next equation's results begin.
  bool sees_operand(const Scope& scope) const {
    const std::string_view word = scanner_.peek_word();
    if (!is_variable(word)) return is_numeral(word);
    const bool lacks_its_type = follows('=') && !scope.variables.contains(word);
    return !follows(':') && !lacks_its_type;
  }

  Var read_operand(Scope& scope) {
    if (is_numeral(scanner_.peek_word())) {
      const Scalar value = read_literal(scanner_);
      const auto [entry, is_new] = scope.literals.try_emplace(value);
      if (is_new) entry->second = scope.builder.add(kConstant({value}), {}, location_).front();
      return entry->second;
    }
    const std::size_t position = scanner_.position();
    const std::string_view name = scanner_.expect_name("a variable or a number");
    if (const auto found = scope.variables.find(name); found != scope.variables.end()) {
      return found->second;
    }
    scanner_.fail_at(position,
                     fmt::format("expected a variable, but `{}` {}", name,
                                 scope.is_assigned_outside(name)
                                     ? "belongs to an outer program: pass it as an operand"
                                     : "is not assigned before this"));
  }

  // Ops.

  const Primitive& read_primitive() {
    const std::size_t position = scanner_.position();
    const std::string name(scanner_.sees('"') ? scanner_.expect_string()
                                              : scanner_.expect_name("a primitive"));
    const auto found = primitives_.find(name);
    if (found != primitives_.end() && found->second != nullptr) return *found->second;
    scanner_.fail_at(position,
                     fmt::format("expected a primitive, but {} registered as `{}`",
                                 found == primitives_.end() ? "none is" : "several are", name));
  }

  Op read_op() {
    const std::size_t position = scanner_.position();
    const Primitive& primitive = read_primitive();
    std::vector<Attribute> unread, given;
    if (primitive->params) unread = primitive->attributes(primitive->params({}).get());
    if (scanner_.accept('[')) {
      while (!scanner_.accept(']')) given.push_back(read_attribute(primitive, unread));
    }
    Op op = primitive;
    if (primitive->params)
      scanner_.blame(position, [&] { op = {primitive, primitive->params(given)}; });
    return op;
  }

  /// Takes one out of `unread`. Its default tells what kind of value to expect.
  Attribute read_attribute(const Primitive& primitive, std::vector<Attribute>& unread) {
    const auto found = std::ranges::find(unread, scanner_.peek_member_name(), &Attribute::name);
    if (found == unread.end()) {
      scanner_.fail_expecting(unread.empty() ? "`]`"
                                             : fmt::format("`]` or a parameter of {} ({})",
                                                           primitive.name(), listed_names(unread)));
    }
    Attribute attribute = std::move(*found);
    unread.erase(found);
    scanner_.skip_member_name();
    scanner_.expect('=');
    if (std::holds_alternative<Closure>(attribute.value)) {
      attribute.value = read_closure(primitive);
    } else {
      read_value(scanner_, attribute.value);
    }
    scanner_.accept(',');
    return attribute;
  }

  Closure read_closure(const Primitive& primitive) {
    const std::size_t position = scanner_.position();
    scanner_.expect('@', "`@` and the name of C++ code");
    const std::string name = scanner_.expect_string();
    const std::int64_t number = scanner_.accept(':') ? read_integer(scanner_) : 1;
    Closure closure;
    scanner_.blame(position, [&] { closure = closures_.find(primitive, name, number); });
    return closure;
  }

  Scanner scanner_;
  KnownClosures closures_;
  Location location_;
  std::unordered_map<std::string_view, const Primitive*> primitives_;
};

}  // namespace

Program parse(std::string_view text, const ParseOptions& options, Location location) {
  const detail::CallSite site("parse", location);
  return detail::on_large_stack([&] { return Parser(text, options, location).read_text(); });
}

}  // namespace weft::ir
