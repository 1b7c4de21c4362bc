#include "weft/ir/text/closures.h"

#include <algorithm>
#include <variant>

#include "weft/base/fail.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/primitives.h"
#include "weft/ir/text/scanner.h"

namespace weft::ir {
namespace {

/// By prefix. It is filled while the library loads, and only read afterwards.
std::map<std::string_view, NamedCallbacks::Make>& callback_makers() {
  static auto* const makers = new std::map<std::string_view, NamedCallbacks::Make>;
  return *makers;
}

/// Null unless the name describes a callback.
std::shared_ptr<const void> named_callback(const Primitive& primitive, const std::string& name) {
  if (&primitive != &kCallback) return nullptr;
  for (const auto& [prefix, make] : callback_makers()) {
    if (name.starts_with(prefix)) return make(name.substr(prefix.size()));
  }
  return nullptr;
}

std::vector<Closure> closures_of(const Op& op) {
  std::vector<Closure> closures;
  for (const Attribute& attribute : op.attributes()) {
    if (const auto* closure = std::get_if<Closure>(&attribute.value)) closures.push_back(*closure);
  }
  return closures;
}

}  // namespace

std::int64_t ClosureNumbers::number_of(const Closure& closure) {
  auto& namesakes = numbers_[closure.name];
  return namesakes.try_emplace(closure.code.get(), std::ssize(namesakes) + 1).first->second;
}

NamedCallbacks::NamedCallbacks(std::string_view prefix, Make make) {
  callback_makers()[prefix] = make;
}

KnownClosures::KnownClosures(const std::optional<Program>& source) {
  ClosureNumbers numbers;
  if (source) add(*source, numbers);
}

void KnownClosures::add(const Program& program, ClosureNumbers& numbers) {
  for (const Equation& equation : program.equations()) {
    for (const Closure& closure : closures_of(equation.op)) {
      by_name_[{closure.name, numbers.number_of(closure)}] = closure;
      uses_[closure.code.get()].push_back(
          use_of(equation.op, program.types(equation.inputs), program.types(equation.outputs)));
    }
    for (const Program& nested : equation.op.programs()) add(nested, numbers);
  }
}

KnownClosures::Use KnownClosures::use_of(const Op& op, std::span<const Type> operands,
                                         std::span<const Type> results) {
  return {fingerprint(op.with_programs({})),
          {operands.begin(), operands.end()},
          {results.begin(), results.end()}};
}

Closure KnownClosures::find(const Primitive& primitive, const std::string& name,
                            std::int64_t number) const {
  if (auto code = named_callback(primitive, name)) return {name, std::move(code)};
  if (const auto found = by_name_.find({name, number}); found != by_name_.end()) {
    return found->second;
  }
  detail::fail(
      "@{} is C++ code that is not registered here. Give ir::parse a program that holds it, as "
      "{{.closures_from = program}}",
      in_quotes(name));
}

void KnownClosures::check_use(const Op& op, std::span<const Type> operands,
                              std::span<const Type> results) const {
  if (uses_.empty()) return;
  for (const Closure& closure : closures_of(op)) {
    if (named_callback(op.primitive(), closure.name)) continue;
    const auto uses = uses_.find(closure.code.get());
    if (uses == uses_.end() ||
        std::ranges::count(uses->second, use_of(op, operands, results)) > 0) {
      continue;
    }
    detail::fail("@{} must keep the primitive, parameters and types that it has in closures_from",
                 in_quotes(closure.name));
  }
}

}  // namespace weft::ir
