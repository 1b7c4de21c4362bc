// A user's primitive is of the family of calls if it expands, and then each of its ops holds its
// expansion as a nested program. Otherwise it is of the host family. So no later stage needs to
// know.
#include "weft/transforms/primitive.h"

#include <algorithm>
#include <cctype>
#include <list>
#include <mutex>
#include <string>

#include "weft/base/lists.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/primitives/checks.h"
#include "weft/transforms/make_ir.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/user.h"

namespace weft {
namespace detail {
namespace {

/// The rule's own errors get the line that applied the op, as a built-in type rule's do.
std::vector<ir::Type> declared_types(const ir::Op& op, ir::Types operands) {
  try {
    const UserCode user_code;
    return rules_of(op).type.call("type", op, {operands});
  } catch (const Error& error) {
    fail("{}", error.what());
  }
}

std::vector<ir::Type> user_type(const ir::Op& op, ir::Types operands) {
  if (!rules_of(op).expand) return declared_types(op, operands);
  std::vector<ir::Type> expanded = ir::kCall->type(op, operands);
  if (rules_of(op).type)
    ir::expect_same_types("the results of the expand rule", expanded, declared_types(op, operands));
  return expanded;
}

void evaluate_user(const ir::Op& op, ir::Views operands, ir::Views results) {
  if (!rules_of(op).host) return ir::evaluate(op.programs()[0], operands, results);
  const auto in = each(operands, [](const ir::View& x) { return HostBuffer(x, false); });
  const auto out = each(results, [](const ir::View& y) { return HostBuffer(y, true); });
  rules_of(op).host.call("host", op, {in, out});
}

/// The op with its expansion for these operands as its nested program.
ir::Op expanded(const ir::Op& op, std::span<const Array> operands) {
  const UserRules& rules = rules_of(op);
  const std::vector<ir::Type> types = types_of(operands);
  // The type rule may refuse operands that the expansion would trip over.
  if (rules.type) declared_types(op, types);
  const auto expand = [&](std::span<const Array> x) {
    return rules.expand.call("expand", op, {x});
  };
  return op.with_programs({closed_program("the expand rule", expand, types)});
}

bool is_identifier(std::string_view name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_allowed);
}

void check_definition(std::string_view name, const UserRules& rules) {
  if (!is_identifier(name))
    fail("\"{}\" cannot be a name: use letters, digits and _, and begin with a letter", name);
  const auto has_name = [&](const ir::Primitive* other) { return name == other->name(); };
  if (std::ranges::any_of(ir::all_primitives(), has_name)) {
    fail(
        "there is a primitive named `{}` already: choose another name, and define it once, as a "
        "global or a static",
        name);
  }
  if (!rules.expand && !rules.host)
    fail("`{}` has no implementation: give it .expand or .host", name);
  if (!rules.expand && !rules.type) fail("`{}` has .host, and so needs .type too", name);
}

}  // namespace

const ir::Primitive& define_primitive(
    std::string_view name, UserRules rules, Location location,
    const ir::Primitive* (*make)(const char* name, ir::Primitive::Definition definition)) {
  static std::mutex mutex;
  static auto& kept = *new std::list<std::pair<std::string, UserRules>>;

  const CallSite site("Primitive", location);
  const std::scoped_lock lock(mutex);
  check_definition(name, rules);
  const auto& [kept_name, kept_rules] = kept.emplace_back(name, std::move(rules));
  return *make(kept_name.c_str(),
               {.family = kept_rules.expand ? ir::Family::kCall : ir::Family::kHost,
                .type = user_type,
                .evaluate = evaluate_user,
                .user_rules = &kept_rules});
}

void check_arity(const char* rule, std::size_t taken, std::size_t given) {
  if (taken != given) fail("the {} rule takes {} arrays, but is given {}", rule, taken, given);
}

}  // namespace detail

void HostBuffer::check(DType dtype, bool is_const) const {
  const detail::SiteScope site(site_);
  if (dtype != type().dtype) {
    detail::fail("the host rule takes {} as elements of {}: let the type rule refuse other dtypes",
                 type(), dtype);
  }
  if (!is_result_ && !is_const)
    detail::fail("the host rule must not write to its operand {}: take a span of const elements",
                 type());
}

BatchOperand::operator Array() const {
  return detail::with_batch_axis({array, is_mapped}, batch_size);
}

std::vector<Array> ir::Op::operator()(std::span<const Array> operands, Location location) const {
  const detail::CallSite site(primitive().name(), location);
  if (std::ranges::any_of(operands, detail::is_absent)) detail::throw_empty_array(location);
  const bool expands = detail::is_user_defined(*this) && detail::rules_of(*this).expand;
  return detail::bind_all(expands ? detail::expanded(*this, operands) : *this, operands);
}

std::vector<Array> ir::Op::operator()(std::initializer_list<Array> operands,
                                      Location location) const {
  return (*this)(std::span(operands.begin(), operands.size()), location);
}

namespace {

Array only_result(const ir::Op& op, std::initializer_list<Array> operands, Location location) {
  const detail::CallSite site(op.primitive().name(), location);
  std::vector<Array> results = op(operands, location);
  if (results.size() != 1)
    detail::fail("it has {} results, not one: put the operands in braces to get them all",
                 results.size());
  return std::move(results[0]);
}

}  // namespace

Array ir::Op::operator()(const Operand& a) const { return only_result(*this, {a}, a.location()); }

Array ir::Op::operator()(const Operand& a, const Operand& b) const {
  return only_result(*this, {a, b}, a.location());
}

Array ir::Op::operator()(const Operand& a, const Operand& b, const Operand& c) const {
  return only_result(*this, {a, b, c}, a.location());
}

}  // namespace weft
