// `check_rules` for a transformation. It knows nothing of what the transformation means, so each
// law compares two runs of it that must agree.
#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "weft/core/ops/internal.h"
#include "weft/transforms/check_rules.h"
#include "weft/transforms/extend/bodies.h"
#include "weft/transforms/extend/probes.h"
#include "weft/transforms/extend/small_programs.h"
#include "weft/transforms/interpreter.h"
#include "weft/transforms/linear.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/staging/closed_op.h"

namespace weft::detail {
namespace {

struct Identity final : Interpreter<Array> {
  Array lift(const Array& constant) override { return constant; }
  Arrays apply(const ir::Op& op, std::span<const Array> operands) override {
    return op.programs().empty() ? op(operands) : fallback(op, operands);
  }
};

/// Two ways to compute the same.
struct Law {
  const char* statement;
  /// The name under which it is skipped, if it can be.
  const char* needs;
  std::function<Arrays()> actual, expected;
};

Arrays gradient_of(const FlatFunction& f, const Array& x) {
  const auto [values, derivative] = LinearMap::derivative(f, {&x, 1});
  return derivative.transpose(each(types_of(values), ones_of));
}

class LawChecker {
 public:
  LawChecker(const Transformation& transformation, const CheckLawsOptions& options)
      : transformation_(transformation),
        options_(options),
        programs_(options),
        x_(options.argument.value_or(array({0.5, -1.25, 1.5}))) {
    if (!is_float(x_.dtype())) fail("argument is {}, and must be a float array", x_.type());
  }

  /// Gives the number of programs that the transformation has rules for.
  int check() {
    int count = 0;
    for (SmallProgram program : programs_.first(options_.programs)) {
      if (!can_run(program)) continue;
      ++count;
      if (!fault_of(program)) continue;
      while (std::optional<SmallProgram> shorter = shorter_with_fault(program))
        program = *std::move(shorter);
      fail("{}\n\n{}", fault_of(program).value_or("it fails only at times"),
           programs_.text_of(program));
    }
    if (count == 0) fail("the transformation can run none of the programs: {}", first_refusal_);
    return count;
  }

 private:
  using Fault = std::optional<std::string>;
  using Form = SmallPrograms::Form;

  bool can_run(const SmallProgram& program) {
    try {
      if (!transformation_(programs_.function_of(program, Form::kAsItIs), x_).empty()) return true;
      refuse("it returns no array to compare");
    } catch (const Refusal& refusal) {
      if (first_refusal_.empty()) first_refusal_ = refusal.what();
      return false;
    } catch (const Error&) {
      return true;  // The laws report it.
    }
  }

  std::optional<SmallProgram> shorter_with_fault(const SmallProgram& program) {
    for (const SmallProgram& shorter : SmallPrograms::shorter_than(program)) {
      if (fault_of(shorter)) return shorter;
    }
    return std::nullopt;
  }

  FlatFunction transformed(const ArrayFunction& f) const {
    return [this, f](std::span<const Array> x) { return transformation_(f, x[0]); };
  }

  Fault fault_of(const SmallProgram& program) {
    const ArrayFunction f = programs_.function_of(program, Form::kAsItIs);
    const FlatFunction g = transformed(f),
                       written_out = transformed(programs_.function_of(program, Form::kWrittenOut));
    const Arrays x{x_};
    std::optional<Arrays> results;
    const auto plain = [&] { return results ? *results : results.emplace(g(x)); };
    std::vector<Law> laws{
        {"control flow changes nothing: the results are those of the program written out", "",
         plain, [&] { return written_out(x); }},
        {"an identity inside it changes nothing", "",
         [&] { return transformation_([&](const Array& y) { return Identity().run(f, y); }, x_); },
         plain},
        {"an identity outside it changes nothing", "", [&] { return Identity().run_flat(g, x); },
         plain},
        {"a function has one value, also under jit", "jit",
         [&] { return closed_call(ir::kCall, trace("jit", g, types_of(x)))(x); }, plain},
        {"a function has one value, also under vmap", "vmap", [&] { return first_of_batch(g); },
         plain},
        {"a function has one value, also under grad", "grad",
         [&] { return LinearMap::derivative(g, x).first; }, plain},
    };
    if (options_.is_identity) laws = joined(laws, laws_of_identity(f, plain));
    for (const Law& law : laws) {
      if (Fault fault = breach_of(law))
        return fmt::format("this program breaks the law that {}: {}", law.statement, *fault);
    }
    return std::nullopt;
  }

  std::vector<Law> laws_of_identity(const ArrayFunction& f,
                                    const std::function<Arrays()>& plain) const {
    const FlatFunction bare = [f](std::span<const Array> x) { return Arrays{f(x[0])}; };
    const FlatFunction first = [g = transformed(f)](std::span<const Array> x) {
      return before(g(x), 1);
    };
    const ArrayFunction times_f32 = [](const Array& x) { return x * array(2.F); };
    return {
        {"an identity changes no value", "", [=] { return before(plain(), 1); },
         [=, this] { return Arrays{f(x_)}; }},
        {"an identity changes no gradient", "grad", [=, this] { return gradient_of(first, x_); },
         [=, this] { return gradient_of(bare, x_); }},
        {"a bare number stays weak, so that x * array(2.f) is f32 for x = 0.1", "",
         [=, this] { return Arrays{array(transformation_(times_f32, 0.1).at(0).dtype() == f32)}; },
         [] { return Arrays{array(true)}; }},
    };
  }

  Arrays first_of_batch(const FlatFunction& g) const {
    return each(run_on_all_rows(g, {{stack({x_, x_ * 0.5}), true}}, {2, ""}),
                [](const Array& rows) { return rows[0]; });
  }

  Fault breach_of(const Law& law) {
    if (std::ranges::count(options_.skip, law.needs) > 0) return std::nullopt;
    try {
      const Arrays expected = law.expected();
      const Arrays actual = law.actual();
      return difference(actual, expected);
    } catch (const Refusal&) {
      return std::nullopt;
    } catch (const Error& error) {
      return std::string("it throws \"") + error.what() + '"';
    }
  }

  /// A join may have changed a leaf's dtype, so only an identity is held to that.
  Fault difference(const Arrays& actual, const Arrays& expected) const {
    if (actual.size() != expected.size())
      return fmt::format("it gives {} arrays, not {}", actual.size(), expected.size());
    const double tolerance = options_.tolerance.value_or(
        std::sqrt(coarsest_spacing(joined(actual, expected, Arrays{x_}))));
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const Array &a = actual[i], &b = expected[i];
      if (options_.is_identity ? a.type() != b.type() : a.shape() != b.shape())
        return fmt::format("result {} is {}, not {}", i, format_as(a.type()), format_as(b.type()));
      if (const auto at = first_difference(a, b, tolerance)) {
        return fmt::format("element {} of result {} is {}, not {}", *at, i,
                           format_as(ravel(a)[*at]), format_as(ravel(b)[*at]));
      }
    }
    return std::nullopt;
  }

  const Transformation& transformation_;
  const CheckLawsOptions& options_;
  SmallPrograms programs_;
  Array x_;
  std::string first_refusal_;
};

}  // namespace

int check_laws(const Transformation& transformation, const CheckLawsOptions& options) {
  if (options.programs < 1) fail("programs is {}, and must be at least 1", options.programs);
  if (options.tolerance && !(*options.tolerance >= 0))
    fail("tolerance is {}, and must not be negative", *options.tolerance);
  return LawChecker(transformation, options).check();
}

}  // namespace weft::detail
