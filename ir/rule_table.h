// A table of rules by primitive. Each layer keeps its own. Internal.
#pragma once

#include <initializer_list>
#include <vector>

#include "weft/ir/op.h"

namespace weft::ir {

template <class Rule>
class RuleTable {
 public:
  struct Row {
    const Primitive& primitive;
    Rule rule;
  };

  RuleTable() = default;
  RuleTable(std::initializer_list<Row> rows) { add(rows); }

  void add(const Primitive& primitive, Rule rule) {
    if (primitive.id() >= std::ssize(rules_)) rules_.resize(primitive.id() + 1);
    rules_[primitive.id()] = std::move(rule);
  }
  void add(std::initializer_list<Row> rows) {
    for (const Row& row : rows) add(row.primitive, row.rule);
  }

  /// The primitive's rule, or null.
  const Rule* find(const Primitive& primitive) const {
    const int id = primitive.id();
    return id < std::ssize(rules_) && rules_[id] ? &rules_[id] : nullptr;
  }

 private:
  std::vector<Rule> rules_;
};

}  // namespace weft::ir
