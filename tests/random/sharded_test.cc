// Random programs on random meshes, against the unsplit program on the reference evaluator.
// WEFT_SEEDS chooses the seeds, as in random_test.cc.

#include <algorithm>
#include <cstdint>
#include <exception>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/random/checks.h"
#include "tests/random/generator.h"
#include "weft/base/lists.h"
#include "weft/core/storage.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::testing {
namespace {

using detail::Arrays;

constexpr std::uint64_t kSeeds = 40;

const bool kHasDevices = (set_cpu_device_count(8), true);

Mesh random_mesh(Dice& dice) {
  const std::vector<Dims> shapes = {{1}, {2},    {2},    {3},    {3},    {4},      {5},
                                    {7}, {2, 2}, {2, 3}, {3, 2}, {1, 3}, {2, 2, 2}};
  Dims sizes = dice.one_of(shapes);
  // A real machine may have fewer GPUs.
  if (ir::product(sizes) > local_device_count()) sizes = {local_device_count()};
  std::vector<Mesh::Axis> axes;
  for (int i = 0; i < sizes.size(); ++i) axes.push_back({std::string(1, "xyz"[i]), sizes[i]});
  std::vector<Device> some = detail::before(local_devices(), ir::product(sizes));
  if (dice.chance(0.2)) std::ranges::reverse(some);
  return {some, axes};
}

Sharding random_sharding(const Mesh& mesh, int rank, Dice& dice) {
  std::vector<std::string> names(rank);
  for (const Mesh::Axis& axis : mesh.axes()) {
    if (rank > 0 && dice.chance(0.85)) names[dice.below(rank)] = axis.name;
  }
  return runtime::sharding_of(mesh, names);
}

/// `device_put`, with the worst in the spare rows: NaN, or an index far out of range.
Array with_foul_spare_rows(const Array& x, const Sharding& sharding) {
  auto layout = std::make_shared<runtime::Layout>(runtime::layout_of(sharding, x.shape()));
  if (x.size() == 0 || x.ndim() == 0) return device_put(x, sharding);
  Shape even = layout->block;
  for (int axis = 0; axis < x.ndim(); ++axis) even[axis] += layout->origins.back()[axis];
  std::vector<unsigned char> bytes(ir::Type{x.dtype(), even}.bytes(),
                                   x.dtype() == bool_ ? 1 : 0x7f);
  if (is_inexact(x.dtype())) std::ranges::fill(bytes, 0xff);
  const Array foul = detail::copy_from_host({x.dtype(), even}, bytes.data());
  const auto write = [](const Arrays& both) {
    return ir::kScatterSet({Dims::range(0, both[1].ndim()), both[1].shape(), true})(
        detail::joined(both, Arrays(both[1].ndim(), array(0))));
  };
  const Array padded = device_put(evaluate(write, {foul, x})[0], sharding);
  return detail::make_sharded(x.type(), std::move(layout), detail::data_of(padded)->shards);
}

/// The program with a random `reshard` after some of its equations, in loops too.
ir::Program with_reshards(const ir::Program& program, const Mesh& mesh, Dice& dice) {
  return ir::replace_equations(
      program, [&](ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
        ir::Vars outputs = rewriter.add_all(op, inputs);
        for (ir::Var& output : outputs) {
          if (!dice.chance(0.1)) continue;
          const Sharding sharding = random_sharding(mesh, rewriter.type(output).rank(), dice);
          output = rewriter.add(
              ir::kReshard({runtime::text_of(mesh), runtime::split_names(sharding)}), {output});
        }
        return outputs;
      });
}

Fault check_sharded(const RandomProgram& subject, std::uint64_t seed) {
  Dice dice(~seed);
  const Mesh mesh = random_mesh(dice);
  std::string drawn = "\non " + format_as(Sharding(mesh, {})) + ", with inputs";
  const auto shardings = detail::each(subject.inputs, [&](const Array& input) {
    const auto sharding =
        dice.chance(0.9) ? std::optional(random_sharding(mesh, input.ndim(), dice)) : std::nullopt;
    drawn += "\n  " + (sharding ? format_as(*sharding) : "on one device");
    return sharding;
  });
  const ir::Program program =
      dice.chance(0.3) ? with_reshards(subject.program, mesh, dice) : subject.program;
  const auto compiled = jit([&](const Arrays& inputs) { return eval(program, inputs); });
  Fault fault;
  try {
    fault = compare_with_evaluator(
        subject, seed, [&](Arrays inputs) { return compiled(std::move(inputs)); },
        [&](std::size_t i, const Array& x) {
          return shardings[i] ? with_foul_spare_rows(x, *shardings[i]) : x;
        });
  } catch (const std::exception& error) {
    fault = std::string("it throws: ") + error.what();
  }
  return fault ? *fault + drawn + "\n" + format_as(program) : fault;
}

/// Reports the shortest start of a program that fails.
template <class Make>
void check_all_seeds(const Make& make) {
  const auto [first, last] = seed_range(kSeeds);
  ASSERT_LT(first, last) << "WEFT_SEEDS selects no seed";
  for (std::uint64_t seed = first; seed < last; ++seed) {
    const Fault fault = check_sharded(make(seed, kMaxSteps), seed);
    if (!fault) continue;
    Fault shorter;
    for (int steps = 1; steps < kMaxSteps && !shorter; ++steps)
      shorter = check_sharded(make(seed, steps), seed);
    ADD_FAILURE() << "seed " << seed << ": " << shorter.value_or(*fault);
  }
}

/// The program that gives the results of another, and their gradients.
RandomProgram with_gradients(RandomProgram subject) {
  const auto both = [program = subject.program](const Arrays& inputs) {
    const auto [outputs, pull] = vjp([&](const Arrays& x) { return eval(program, x); }, inputs);
    const auto cotangent = [](const Array& y) {
      return is_float(y.dtype()) ? cos(y) : zeros_like(y);
    };
    return detail::joined(outputs, pull(detail::each(outputs, cotangent)));
  };
  subject.program = make_ir(both)(subject.inputs);
  subject.tolerances = rounding_errors(evaluate(both, subject.inputs));
  return subject;
}

/// One of the ops that move rows, along a random axis of [height, width, channels].
Array shifted(const Array& x, Dice& dice) {
  const int axis = dice.below(2), extent = static_cast<int>(x.shape(axis));
  const auto along = [&](const auto& range) {
    return axis == 0 ? Index{range} : Index{slice(), range};
  };
  const int first = dice.below(std::min(extent, 3)),
            end = extent - dice.below(std::min(extent - first, 3));
  const int step = dice.one_of({1, 1, 1, 2, 3}), width = 1 + dice.below(std::min(extent, 5));
  const Dims strides = axis == 0 ? Dims{step, 1} : Dims{1, step};
  const Shape window = axis == 0 ? Shape{width, 1} : Shape{1, width};
  const char* padding = dice.one_of({"same", "valid"});
  switch (dice.below(11)) {
    case 0:
      return x +
             2 * roll(x, dice.chance(0.7) ? dice.below(5) - 2 : dice.below(extent), {.axis = axis});
    case 1:
      return pad(x, {{dice.below(4), dice.below(4)}, {dice.below(3), dice.below(3)}, {0, 0}},
                 {.mode = dice.one_of({"constant", "edge", "reflect", "symmetric", "wrap"})});
    case 2:
      return x[along(slice(first, end, step))];
    case 3:
      return x[along(slice(first, none))] - sin(x[along(slice(0, extent - first))]);
    case 4:
      return concatenate(
          {-x[along(slice(first, first + 1))], x, x[along(slice(none, none, -step))]},
          {.axis = axis});
    case 5:
      return x.at(along(slice(first, end, step)))
          .add(sin(flip(x, {.axis = axis})[along(slice(first, end, step))]));
    case 6:
      return x.at(along(first)).set(x[along(end - 1)]);
    case 7: {
      const Shape taps = ir::join(window, {x.shape(2), 2});
      const Array kernel = sin(arange(ir::product(taps), f64) + sum(x[{0, 0}])).reshape(taps);
      return nn::conv(x, kernel,
                      {.stride = strides, .padding = "same", .dilation = 1 + dice.below(2)});
    }
    case 8:
      return nn::avg_pool(x, window, {.stride = strides, .padding = padding});
    case 9:
      return sin(cumsum(x, {.axis = axis}));
    default:
      return x.reshape({x.shape(1), x.shape(0), x.shape(2)});
  }
}

/// A chain of those. The general programs seldom have two in a row.
RandomProgram random_stencil(std::uint64_t seed, int max_steps) {
  Dice dice(seed);
  const Array input = random_input(
      {f64, {1 + dice.below(30), 1 + dice.below(12), 1 + dice.below(2)}}, Flavour::kSmooth, dice);
  const int steps = std::min(max_steps, 1 + dice.below(4));
  const auto chain = [&](Array x) {
    for (int i = 0; i < steps; ++i) x = shifted(x, dice);
    return x;
  };
  return {Flavour::kSmooth,
          make_ir(chain)(input),
          {input},
          {},
          std::make_shared<std::vector<double>>()};
}

TEST(ShardedPrograms, EqualTheUnsplitOnes) {
  check_all_seeds(
      [](std::uint64_t seed, int steps) { return random_program(seed, Flavour::kMixed, steps); });
}

TEST(ShardedPrograms, KeepNanAndInfinityWhereTheyAre) {
  check_all_seeds([](std::uint64_t seed, int steps) {
    return random_program(seed, Flavour::kNonFinite, steps);
  });
}

TEST(ShardedPrograms, SplitComplexNumbers) {
  check_all_seeds([](std::uint64_t seed, int steps) {
    return random_program(seed, Flavour::kMixed, std::min(steps, 3), {}, kWithComplex);
  });
}

TEST(ShardedPrograms, HaveTheSameGradients) {
  check_all_seeds([](std::uint64_t seed, int steps) {
    return with_gradients(random_program(seed, Flavour::kSmooth, std::min(steps, 12)));
  });
}

TEST(ShardedPrograms, MoveTheRightRowsInStencils) {
  check_all_seeds(
      [](std::uint64_t seed, int steps) { return with_gradients(random_stencil(seed, steps)); });
}

}  // namespace
}  // namespace weft::testing
