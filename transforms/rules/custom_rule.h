// What the closures of `custom_jvp` and `custom_linear` hold. Internal.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "weft/core/bind.h"

namespace weft::detail {

struct CustomRule {
  FlatFunction function;
  /// Whether it may be traced at any time. If not, it is the user's C++, whose variables need be
  /// alive only if that derivative is really taken, and which may branch on values.
  bool is_self_contained = false;
  /// Whether a forward rule gives the results before their tangents. If not, the op gives those.
  bool gives_results = true;
  /// Whether those may differ from the body's. They then serve only for higher derivatives.
  bool may_differ_from_body = false;
};

inline const CustomRule& rule_of(const ir::Closure& closure) {
  return *static_cast<const CustomRule*>(closure.code.get());
}

inline ir::Closure closure_of(std::string name, CustomRule rule) {
  return {std::move(name), std::make_shared<const CustomRule>(std::move(rule))};
}

/// A rule that takes `captured` in front of its own inputs.
struct ClosedRule {
  CustomRule rule;
  Arrays captured;
};

/// For a scope, the custom functions that are called leave their own rules untraced. A rule often
/// calls the function that it belongs to, so tracing must stop at one level.
class TracingRule {
 public:
  TracingRule() : outer_(std::exchange(is_tracing, true)) {}
  TracingRule(const TracingRule&) = delete;
  TracingRule& operator=(const TracingRule&) = delete;
  ~TracingRule() { is_tracing = outer_; }

  static bool is_open() { return is_tracing; }

 private:
  static inline thread_local bool is_tracing = false;
  bool outer_;
};

}  // namespace weft::detail
