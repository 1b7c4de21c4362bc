#include "tests/random/checks.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/random/schedules.h"
#include "weft/base/lists.h"
#include "weft/core/execute/executables.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/pipeline.h"
#include "weft/runtime/platform.h"

namespace weft::testing {
namespace {

using detail::Arrays, detail::joined;
using Function = std::function<Arrays(const Arrays&)>;
using Numbers = std::vector<double>;

Function function_of(const ir::Program& program) {
  return [program](const Arrays& inputs) { return eval(program, inputs); };
}

Array copy_of(const Array& x) {
  return detail::copy_from_host(x.type(), detail::host_data(x).get());
}

/// Row `row` of an array, read on the host so that no compiled code is involved.
Array row_of(const Array& x, std::int64_t row) {
  ir::Type type{x.dtype(), {}};
  for (int axis = 1; axis < x.ndim(); ++axis) type.shape.push_back(x.shape(axis));
  const auto data = detail::host_data(x);
  return detail::copy_from_host(type, static_cast<const char*>(data.get()) + row * type.bytes());
}

bool is_same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

bool has_nan(const Array& x) {
  return std::ranges::any_of(floats_of(x), [](double a) { return std::isnan(a); });
}

template <class T>
Fault compare_elements(const std::vector<T>& got, const std::vector<T>& wanted, double tolerance) {
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i]) continue;
    if constexpr (std::is_floating_point_v<T>) {
      if (is_same(got[i], wanted[i]) || std::abs(got[i] - wanted[i]) <= tolerance) continue;
    }
    return fmt::format("element {} is {}, not {} (tolerance {:.2g})", i, got[i], wanted[i],
                       tolerance);
  }
  return {};
}

template <class T>
Fault compare_integers(const Array& actual, const Array& expected) {
  return compare_elements(actual.to_vector<T>(), expected.to_vector<T>(), 0);
}

// Derivatives. All floats are f64.

Arrays random_like(const Arrays& arrays, Dice& dice) {
  return tree_map([&](const Array& x) { return random_input(x.type(), Flavour::kSmooth, dice); },
                  arrays);
}

Arrays moved(Arrays inputs, const Arrays& direction, double step) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (is_inexact(inputs[i].dtype())) inputs[i] += step * direction[i];
  }
  return inputs;
}

/// A kink may lie within a step of the inputs, but hardly on both sides. So a slope passes if it
/// agrees with a central difference, or with a much shorter one to either side.
Fault compare_with_differences(const RandomProgram& subject, const Arrays& inputs,
                               const Arrays& direction, const Arrays& slopes) {
  constexpr std::pair<double, double> kIntervals[] = {
      {-1e-5, 1e-5}, {-1e-7, 1e-7}, {0, 1e-8}, {-1e-8, 0}};
  std::vector<std::vector<bool>> agrees;
  for (const Array& slope : slopes) agrees.emplace_back(floats_of(slope).size());
  Fault fault;
  for (const auto& [from, to] : kIntervals) {
    const Arrays before = evaluate_program(subject.program, moved(inputs, direction, from));
    const Arrays after = evaluate_program(subject.program, moved(inputs, direction, to));
    fault.reset();
    for (std::size_t k = 0; k < slopes.size(); ++k) {
      const Numbers slope = floats_of(slopes[k]), low = floats_of(before[k]),
                    high = floats_of(after[k]);
      for (std::size_t i = 0; i < slope.size(); ++i) {
        const double estimate = (high[i] - low[i]) / (to - from);
        const double tolerance =
            1e-5 * (1 + std::abs(estimate)) + subject.tolerances[k] / (to - from);
        if (agrees[k][i] || std::abs(slope[i] - estimate) <= tolerance) {
          agrees[k][i] = true;
        } else if (!fault) {
          fault = fmt::format("jvp of output {}: element {} is {}, but finite differences give {}",
                              k, i, slope[i], estimate);
        }
      }
    }
    if (!fault) break;
  }
  return fault;
}

struct InnerProduct {
  double value = 0;
  /// The sum of the terms' magnitudes, to which the rounding error is proportional.
  double scale = 0;
};

InnerProduct inner_product(const Arrays& a, const Arrays& b) {
  InnerProduct result;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const Numbers x = floats_of(a[k]), y = floats_of(b[k]);
    for (std::size_t i = 0; i < x.size(); ++i) {
      // The real part of a product.
      result.value += (is_complex(a[k].dtype()) && i % 2 == 1 ? -1 : 1) * x[i] * y[i];
      result.scale += std::abs(x[i] * y[i]);
    }
  }
  return result;
}

Fault compare_compiled_derivative(const std::string& what, const Function& f, const Arrays& inputs,
                                  const Arrays& expected) {
  return compare(what, jit(f)(inputs), expected, rounding_errors(expected));
}

}  // namespace

Numbers floats_of(const Array& x) {
  if (!is_complex(x.dtype())) return is_float(x.dtype()) ? x.to_vector<double>() : Numbers();
  Numbers parts;
  for (const auto& z : x.to_vector<std::complex<double>>())
    parts.insert(parts.end(), {z.real(), z.imag()});
  return parts;
}

Arrays evaluate_program(const ir::Program& program, const Arrays& inputs) {
  std::vector<std::shared_ptr<const void>> held;
  std::vector<ir::View> operands, results;
  for (const Array& input : inputs) {
    held.push_back(detail::host_data(input));
    operands.push_back({input.type(), const_cast<void*>(held.back().get())});
  }
  std::vector<std::vector<std::uint64_t>> storage;
  for (const ir::Var output : program.outputs()) {
    const ir::Type& type = program.type(output);
    results.push_back({type, storage.emplace_back(type.bytes() / 8 + 1).data()});
  }
  ir::evaluate(program, operands, results);
  Arrays outputs;
  for (const ir::View& result : results) {
    outputs.push_back(detail::copy_from_host(result.type, result.data));
  }
  return outputs;
}

Fault compare_with_evaluator(const RandomProgram& subject, std::uint64_t seed,
                             const std::function<Arrays(Arrays)>& compiled,
                             const std::function<Array(std::size_t, const Array&)>& place) {
  subject.log->clear();
  const Arrays expected = evaluate_program(subject.program, subject.inputs);
  const Numbers expected_log = std::exchange(*subject.log, {});
  if (subject.flavour != Flavour::kNonFinite && std::ranges::any_of(expected, has_nan)) {
    return "the evaluator has made a NaN of finite inputs";
  }

  // The first call may reuse no input, and the second those that nothing else refers to.
  Dice dice(seed);
  for (const double chance_to_donate : {0.0, 0.75}) {
    Arrays arguments, kept, originals;
    for (const Array& input : subject.inputs) {
      arguments.push_back(place ? place(arguments.size(), copy_of(input)) : copy_of(input));
      if (dice.chance(chance_to_donate)) continue;
      kept.push_back(arguments.back());
      originals.push_back(input);
    }
    const Arrays outputs = compiled(std::move(arguments));
    const char* what = chance_to_donate > 0 ? "with moved inputs, output" : "output";
    if (Fault fault = compare(what, outputs, expected, subject.tolerances)) return fault;
    if (Fault fault = compare("kept input", kept, originals, Numbers(kept.size()))) return fault;
    if (!std::ranges::equal(std::exchange(*subject.log, {}), expected_log, is_same)) {
      return "the callbacks saw other values";
    }
  }
  return {};
}

Arrays evaluate(const Function& f, const Arrays& inputs) {
  return evaluate_program(make_ir(f)(inputs), inputs);
}

Fault compare(const std::string& what, const Arrays& actual, const Arrays& expected,
              const Numbers& tolerances) {
  if (actual.size() != expected.size()) return fmt::format("there are {} {}s", actual.size(), what);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Array &x = actual[i], &y = expected[i];
    const Fault fault = x.type() != y.type() ? "its type is " + format_as(x.type())
                        : is_inexact(x.dtype())
                            ? compare_elements(floats_of(x), floats_of(y), tolerances[i])
                        : x.dtype() == u64 ? compare_integers<std::uint64_t>(x, y)
                                           : compare_integers<std::int64_t>(x, y);
    if (fault) return fmt::format("{} {}, {}: {}", what, i, format_as(y.type()), *fault);
  }
  return {};
}

Numbers rounding_errors(const Arrays& expected) {
  Numbers tolerances;
  for (const Array& x : expected) {
    double greatest = 1;
    for (const double element : floats_of(x)) greatest = std::max(greatest, std::abs(element));
    tolerances.push_back(1e-8 * greatest);
  }
  return tolerances;
}

std::pair<std::uint64_t, std::uint64_t> seed_range(std::uint64_t default_count) {
  const char* setting = std::getenv("WEFT_SEEDS");
  if (!setting) return {0, default_count};
  const std::string text = setting;
  const std::size_t colon = text.find(':');
  const std::uint64_t first = std::stoull(text);
  return {first, colon == std::string::npos ? first + 1 : std::stoull(text.substr(colon + 1))};
}

Fault check_compiled(const RandomProgram& subject, std::uint64_t seed) {
  const auto compiled = jit(function_of(subject.program));
  return compare_with_evaluator(subject, seed,
                                [&](Arrays inputs) { return compiled(std::move(inputs)); });
}

Fault check_any_schedule(const RandomProgram& subject, std::uint64_t seed) {
  Dice dice(seed);
  std::string drawn;
  const auto draw = [&](const lowering::Kernel& kernel, const lowering::Target& target) {
    const lowering::Schedule schedule = random_schedule(kernel, target, dice);
    drawn += fmt::format("\nkernel over {}:\n{}", format_as(kernel.domain),
                         fmt::join(describe(kernel, schedule), "\n"));
    return schedule;
  };
  // With no memory to spare, a GPU tiles even these small programs.
  lowering::Target target = lowering::target_of(runtime::platform_of(Device()));
  target.spare_bytes = 0;
  const auto compiled = detail::on_one_device(
      ir::eliminate_dead_code(ir::inline_calls(subject.program)), {target, draw});
  const Fault fault = compare_with_evaluator(subject, seed, [&](Arrays inputs) {
    const detail::SiteScope inside_weft({"run", {}});
    return compiled->run(std::move(inputs), {});
  });
  return fault ? *fault + drawn : fault;
}

Fault check_equal(const Function& f, const Function& oracle, const Arrays& inputs,
                  const std::optional<Numbers>& tolerances) {
  const Arrays expected = evaluate(oracle, inputs);
  return tolerances ? compare("output", jit(f)(inputs), expected, *tolerances)
                    : compare_compiled_derivative("derivative", f, inputs, expected);
}

Fault check_vmap(const RandomProgram& subject, std::uint64_t seed) {
  Dice dice(seed);
  const int size = dice.one_of({0, 1, 2, 2, 3, 3, 5});
  Arrays batch = subject.inputs;
  std::vector<std::size_t> mapped;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (dice.chance(0.4)) continue;
    ir::Type type{batch[i].dtype(), {size}};
    for (const std::int64_t extent : batch[i].shape()) type.shape.push_back(extent);
    batch[i] = random_input(type, subject.flavour, dice);
    mapped.push_back(i);
  }
  const auto with_mapped = [&](Arrays inputs, const Arrays& replacements) {
    for (std::size_t i = 0; i < mapped.size(); ++i) inputs[mapped[i]] = replacements[i];
    return inputs;
  };
  const auto mapped_of = [&](const Arrays& inputs) {
    Arrays chosen;
    for (const std::size_t i : mapped) chosen.push_back(inputs[i]);
    return chosen;
  };
  const Function vectorised = [&](const Arrays& inputs) {
    const auto f = [&](const Arrays& row) {
      return eval(subject.program, with_mapped(inputs, row));
    };
    return vmap(f, {.axis_size = size})(mapped_of(inputs));
  };

  const Arrays outputs = seed % 4 == 1 ? jit(vectorised)(batch) : evaluate(vectorised, batch);
  for (int row = 0; row < size; ++row) {
    const auto pick_row = [&](const Array& x) { return row_of(x, row); };
    const Arrays expected =
        evaluate_program(subject.program, with_mapped(batch, tree_map(pick_row, mapped_of(batch))));
    const std::string what = fmt::format("in row {} of {}, output", row, size);
    if (Fault fault = compare(what, tree_map(pick_row, outputs), expected, subject.tolerances)) {
      return fault;
    }
  }
  return {};
}

Fault check_derivatives(const RandomProgram& subject, std::uint64_t seed) {
  Dice dice(seed);
  const Arrays tangents = random_like(subject.inputs, dice);
  const Arrays cotangents = random_like(evaluate_program(subject.program, subject.inputs), dice);
  const Function f = function_of(subject.program);
  const auto count = std::ssize(subject.inputs);
  const Function forward = [&](const Arrays& both) {
    return jvp(f, Arrays(both.begin(), both.begin() + count),
               Arrays(both.begin() + count, both.end()))
        .second;
  };
  const Function reverse = [&](const Arrays& both) {
    return vjp(f, Arrays(both.begin(), both.begin() + count))
        .second(Arrays(both.begin() + count, both.end()));
  };

  const Arrays slopes = evaluate(forward, joined(subject.inputs, tangents));
  if (Fault fault = compare_with_differences(subject, subject.inputs, tangents, slopes)) {
    // The inputs can lie exactly on a kink, as when one meets a stored copy of itself. A wrong rule
    // is wrong a little way off too.
    const Arrays nearby = moved(subject.inputs, random_like(subject.inputs, dice), 1e-3);
    const Arrays nearby_slopes = evaluate(forward, joined(nearby, tangents));
    if (compare_with_differences(subject, nearby, tangents, nearby_slopes)) return fault;
  }

  const Arrays gradients = evaluate(reverse, joined(subject.inputs, cotangents));
  const InnerProduct by_jvp = inner_product(cotangents, slopes);
  const InnerProduct by_vjp = inner_product(gradients, tangents);
  if (!(std::abs(by_jvp.value - by_vjp.value) <= 1e-10 * (1 + by_jvp.scale + by_vjp.scale))) {
    return fmt::format("<dy, jvp(dx)> is {}, but <vjp(dy), dx> is {}", by_jvp.value, by_vjp.value);
  }

  if (seed % 4 == 3) {
    return compare_compiled_derivative("compiled vjp of input", reverse,
                                       joined(subject.inputs, cotangents), gradients);
  }
  if (seed % 8 == 2) {
    return compare_compiled_derivative("compiled jvp of output", forward,
                                       joined(subject.inputs, tangents), slopes);
  }
  return {};
}

}  // namespace weft::testing
