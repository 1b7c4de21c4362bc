// The three laws of docs/extending.md, on random programs with custom rules, users' primitives and
// bare numbers. WEFT_SEEDS chooses the seeds, as in random_test.cc.

#include <cmath>
#include <cstdint>
#include <exception>
#include <functional>
#include <string>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "tests/random/checks.h"
#include "weft/base/lists.h"

namespace weft::testing {
namespace {

using detail::Arrays, detail::each, detail::joined;
using Function = ArraysFunction;

struct Identity : Interpreter<Array> {
  Array lift(const Array& constant) override { return constant; }
  Arrays apply(const ir::Op& op, std::span<const Array> in) override {
    return op.programs().empty() ? op(in) : fallback(op, in);
  }
};

struct SineToCosine : Identity {
  bool intercepts(const ir::Op& op) override { return op.is(ir::kSin); }
  Arrays apply(const ir::Op& op, std::span<const Array> in) override {
    return op.is(ir::kSin) ? Arrays{cos(in[0])} : Identity::apply(op, in);
  }
};

struct Tally : Identity {
  Tally() { carry(total); }
  bool intercepts(const ir::Op& op) override { return op.is(observation()); }
  Arrays apply(const ir::Op& op, std::span<const Array> in) override {
    if (!op.is(observation())) return Identity::apply(op, in);
    total += sum(in[0]);
    return {in[0]};
  }
  Array total = array(0.0);
};

Function function_of(const ir::Program& program) {
  return [program](const Arrays& x) { return eval(program, x); };
}

template <class Transformation>
Function under(const Function& f) {
  return [f](const Arrays& x) { return Transformation().run(f, x); };
}

/// The results and then a gradient.
Function with_gradient(const Function& f) {
  return [f](const Arrays& x) {
    const auto [y, pull_back] = vjp(f, x);
    return joined(y, pull_back(tree_map([](const Array& like) { return ones_like(like); }, y)));
  };
}

/// The second of two equal rows.
Function in_batch(const Function& f) {
  return [f](const Arrays& x) {
    const Arrays rows =
        vmap(f, {.axis_size = 2})(each(x, [](const Array& a) { return stack({a, a}); }));
    return each(rows, [](const Array& y) { return y[1]; });
  };
}

Function in_jit(const Function& f) {
  return [f](const Arrays& x) { return jit(f)(x); };
}

Fault agree(const std::string& what, const Arrays& actual, const Arrays& expected) {
  return compare(what, actual, expected, rounding_errors(expected));
}

using Law = std::function<Fault(const RandomProgram& subject, std::uint64_t seed)>;

void check_all_seeds(Flavour flavour, const Law& law) {
  constexpr int kMaxReportedFaults = 5;
  const auto [first, last] = seed_range(150);
  int faults = 0;
  for (std::uint64_t seed = first; seed < last && faults < kMaxReportedFaults; ++seed) {
    const RandomProgram subject = random_program(seed, flavour, kMaxSteps, {}, {.are_used = true});
    Fault fault;
    try {
      fault = law(subject, seed);
    } catch (const std::exception& error) {
      fault = std::string("it throws: ") + error.what();
    }
    if (!fault) continue;
    ADD_FAILURE() << "seed " << seed << ": " << *fault << "\n" << subject.program;
    ++faults;
  }
}

TEST(Laws, AProgramThatIsWrittenUnderAnIdentityIsTheSame) {
  check_all_seeds(Flavour::kMixed, [](const RandomProgram& subject, std::uint64_t seed) {
    Identity identity;
    const RandomProgram twin =
        random_program(seed, Flavour::kMixed, kMaxSteps, {}, {true, &identity});
    return compare("output", evaluate(function_of(twin.program), twin.inputs),
                   evaluate(function_of(subject.program), subject.inputs), subject.tolerances);
  });
}

TEST(Laws, AnIdentityChangesNothingInsideOrOutsideAnother) {
  check_all_seeds(Flavour::kSmooth, [](const RandomProgram& subject, std::uint64_t seed) -> Fault {
    const auto inner = seed % 3 == 0 ? in_batch : seed % 3 == 1 ? in_jit : under<Identity>;
    const Function f = function_of(subject.program), id_f = under<Identity>(f);
    const Arrays expected = evaluate(with_gradient(inner(f)), subject.inputs);
    for (const auto& [what, g] : {std::pair("inside", with_gradient(inner(id_f))),
                                  {"between", with_gradient(under<Identity>(inner(f)))},
                                  {"outside", under<Identity>(with_gradient(inner(f)))}}) {
      if (Fault fault = agree(what, evaluate(g, subject.inputs), expected)) return fault;
    }
    return seed % 10 == 0 ? agree("eager", with_gradient(id_f)(subject.inputs), expected) : Fault();
  });
}

TEST(Laws, AChangedFunctionHasOneValue) {
  check_all_seeds(Flavour::kSmooth, [](const RandomProgram& subject, std::uint64_t) -> Fault {
    const Function rewritten = function_of(ir::rewrite(subject.program, [](ir::Cursor& at) {
      if (at.op().is(ir::kSin)) at.replace(cos(at.operands()[0]));
    }));
    const Function interpreted = under<SineToCosine>(function_of(subject.program));
    const Arrays value = evaluate(rewritten, subject.inputs);
    const Arrays both = evaluate(with_gradient(rewritten), subject.inputs);
    if (Fault fault = agree("under vjp", detail::before(both, std::ssize(value)), value))
      return fault;
    if (Fault fault = agree("under vmap", evaluate(in_batch(rewritten), subject.inputs), value))
      return fault;
    return agree("interpreted", evaluate(with_gradient(interpreted), subject.inputs), both);
  });
}

TEST(Laws, AnInterpreterSeesWhatTheEvaluatorRuns) {
  check_all_seeds(Flavour::kSmooth, [](const RandomProgram& subject, std::uint64_t) -> Fault {
    const Function f = function_of(subject.program);
    observed_total = 0;
    evaluate(f, subject.inputs);
    const double total = observed_total;
    const Function on_constants = [&](const Arrays&) { return in_jit(f)(subject.inputs); };
    for (const auto& [what, g, times] : {std::tuple("plain", f, 1),
                                         {"on constants", on_constants, 1},
                                         {"under vjp", with_gradient(f), 1},
                                         {"under vmap", in_batch(f), 2},
                                         {"under an identity", under<Identity>(f), 1}}) {
      const Function tally = [&](const Arrays& x) {
        Tally interpreter;
        interpreter.run(g, x);
        return Arrays{interpreter.total};
      };
      if (Fault fault = agree(what, evaluate(tally, subject.inputs), {array(times * total)}))
        return fault;
    }
    return {};
  });
}

TEST(Laws, SuchProgramsCompile) { check_all_seeds(Flavour::kMixed, check_compiled); }

}  // namespace
}  // namespace weft::testing
