// `check_rules` on transformations that keep the laws, and on some that do not.
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "tests/extending/interpreters.h"

namespace weft::testing {
namespace {

using ::testing::AllOf, ::testing::EndsWith, ::testing::HasSubstr;

const CheckLawsOptions kObserving{.operations = {{"observe", [](Array y) { return kObserve(y); }}}};

template <class Run>
std::string verdict(Run run, const CheckLawsOptions& options = {}) {
  try {
    check_rules(run, options);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

template <class Transformation>
auto run_tally(const Unary& f, const Array& x) {
  Transformation tally;
  const Array y = tally.run(f, x);
  return std::pair(y, tally.seen);
}

TEST(CheckLaws, PassesAnIdentityAndAnInterpreterWithState) {
  EXPECT_EQ(verdict([](auto f, Array x) { return Identity().run(f, x); }, {.is_identity = true}),
            "");
  EXPECT_EQ(verdict(run_tally<Tally>, kObserving), "");
}

TEST(CheckLaws, PrintsTheShortestProgramThatLosesARule) {
  struct Inlining : Identity {
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
      return op.is(ir::kCustomJvp) ? run_program(op.programs()[0], in) : Identity::apply(op, in);
    }
  };
  EXPECT_THAT(verdict([](auto f, Array x) { return Inlining().run(f, x); }, {.is_identity = true}),
              AllOf(HasSubstr("an identity changes no gradient"), EndsWith(R"(
Array program(Array x) {
  Array y = x;
  f = [](Array y, Array x) {
    y = sin(y);
    return y;
  };
  y = custom_jvp(f, /* twice the derivative of f */)(y, x);
  return y;
})")));
}

TEST(CheckLaws, FindsAMissingInterception) {
  struct Deaf : Tally {
    bool intercepts(const ir::Op&) override { return false; }
  };
  EXPECT_THAT(verdict(run_tally<Deaf>, kObserving),
              AllOf(HasSubstr("control flow changes nothing"), HasSubstr("y = observe(y);")));
}

TEST(CheckLaws, FindsEachConstructThatIsNotEntered) {
  struct Skipping : Tally {
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
      return op.name() == skipped ? op(in) : Tally::apply(op, in);
    }
    std::string skipped;
  };
  for (const char* name : {"call", "checkpoint", "scan", "while", "cond", "custom_jvp"}) {
    const auto run = [&](auto f, Array x) {
      Skipping tally;
      tally.skipped = name;
      tally.run(f, x);
      return tally.seen.total;
    };
    EXPECT_THAT(verdict(run, kObserving), HasSubstr("y = observe(y);")) << name;
  }
}

TEST(CheckLaws, ShortensARandomProgram) {
  // It goes wrong only in a loop that is inside a checkpoint.
  struct Careless : ShortSine {
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
      if (op.is(ir::kScan) && is_inside) return op(in);
      const bool was_inside = std::exchange(is_inside, is_inside || op.is(ir::kCheckpoint));
      const std::vector<Array> results = ShortSine::apply(op, in);
      is_inside = was_inside;
      return results;
    }
    bool is_inside = false;
  };
  const std::string text = verdict([](auto f, Array x) { return Careless().run(f, x); },
                                   {.skip = {"jit", "scan", "while_loop", "cond", "custom_jvp",
                                             "custom_vjp", "vmap", "grad", "pmap"}});
  EXPECT_THAT(text, AllOf(HasSubstr("checkpoint(f)"), HasSubstr("fori_loop"), HasSubstr("sin(y)")));
  EXPECT_EQ(std::ranges::count(text, '\n'), 14) << text;
}

TEST(CheckLaws, RefusesBadOptionsAndATransformationThatRunsNothing) {
  struct Helpless : Identity {
    std::vector<Array> apply(const ir::Op& op, std::span<const Array> in) override {
      return fallback(op, in);
    }
  };
  const auto run = [](auto f, Array x) { return Helpless().run(f, x); };
  EXPECT_THAT(verdict(run, {.programs = 3}), HasSubstr("can run none of the programs"));
  EXPECT_THAT(verdict(run, {.skip = {"loops"}}), HasSubstr("none of \"jit\", \"checkpoint\""));
  EXPECT_THAT(verdict(run, {.programs = 0}), HasSubstr("must be at least 1"));
  EXPECT_THAT(verdict(run, {.argument = arange(3)}), HasSubstr("must be a float array"));
}

}  // namespace
}  // namespace weft::testing
