// Transformations and primitives that the tests of the laws share.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tests/support/expect.h"

namespace weft::testing {

using Unary = std::function<Array(Array)>;

struct Identity : Interpreter<Array> {
  Array lift(const Array& constant) override { return constant; }
  std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
    return op.programs().empty() ? op(in) : fallback(op, in);
  }
};

/// Replaces each sine with x - x^3 / 6.
struct ShortSine : Identity {
  std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
    if (op.is(ir::kSin)) return {in[0] - in[0] * in[0] * in[0] / 6};
    return Identity::apply(op, in);
  }
};

template <class Transformation = Identity>
Unary under(const Unary& f) {
  return [f](Array x) { return Transformation().run(f, x); };
}

/// observe(y) gives y.
inline const Primitive<> kObserve("observe", {.expand = [](Array y) { return y; }});

/// Adds up all that is observed, and counts the ops.
struct Tally : Identity {
  Tally() { carry(seen); }
  bool intercepts(const ir::Op& op) override { return op.is(kObserve); }
  std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
    if (!op.is(kObserve)) return Identity::apply(op, in);
    seen.total += sum(in[0]);
    seen.count += 1;
    return {in[0]};
  }

  struct Seen {
    Array total = 0, count = 0;
  } seen;
};

}  // namespace weft::testing
