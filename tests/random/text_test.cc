// The random programs as text: they read back exactly, and damaged ones are refused or compile.
// WEFT_SEEDS and WEFT_VERBOSE work as in random_test.cc.

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include <gmock/gmock.h>

#include "tests/random/checks.h"
#include "tests/random/generator.h"
#include "weft/base/lists.h"
#include "weft/core/execute/executable.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/dims.h"
#include "weft/lowering/pipeline.h"

namespace weft::testing {
namespace {

using detail::Arrays;

constexpr int kFewSteps = 5;
constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();

void announce(std::uint64_t seed, const std::string& text) {
  if (std::getenv("WEFT_VERBOSE")) std::cerr << "seed " << seed << "\n" << text << "\n";
}

void expect_round_trip(const ir::Program& program) {
  const std::string text = format_as(program);
  const ir::Program parsed = ir::parse(text, {.closures_from = program});
  EXPECT_TRUE(fingerprint(parsed) == fingerprint(program)) << text;
  EXPECT_EQ(format_as(parsed), text);
}

/// A program with collectives, inside the `pmap` that binds their axis.
ir::Program mapped_program(std::uint64_t seed, int steps) {
  const RandomProgram subject = random_program(seed, Flavour::kMixed, steps,
                                               {.axes = {{"i", 4}}, .is_in_step = seed % 2 == 0});
  const auto body = [&](const Arrays& inputs) { return eval(subject.program, inputs); };
  return make_ir(pmap(body, {.axis_name = "i", .in_axes = none, .axis_size = 4}))(subject.inputs);
}

TEST(RandomText, ReadsBackExactly) {
  for (const Flavour flavour :
       {Flavour::kMixed, Flavour::kSmooth, Flavour::kNonFinite, Flavour::kPatterns}) {
    const auto [first, last] = seed_range(default_seeds(flavour));
    for (std::uint64_t seed = first; seed < last; ++seed) {
      expect_round_trip(random_program(seed, flavour).program);
    }
  }
}

TEST(RandomText, ReadsBackExactlyOnDevicesAndAfterThePasses) {
  const auto [first, last] = seed_range(60);
  for (std::uint64_t seed = first; seed < last; ++seed) {
    const ir::Program program = mapped_program(seed, 12);
    expect_round_trip(program);
    for (const ir::Program& part : detail::device_programs(program)) {
      expect_round_trip(part);
      expect_round_trip(lowering::optimise(part, lowering::target_named("cpu")));
      expect_round_trip(lowering::optimise(part, lowering::target_named("sm_90")));
    }
  }
}

std::int64_t odd_number(std::int64_t old, Dice& dice) {
  if (dice.chance(0.6) && std::abs(old / 2) < kMost / 4)
    return old + dice.one_of({-2, -1, 1, 2, 7});
  return dice.one_of<std::int64_t>(
      {0, 1, -1, 64, 1 << 30, kMost >> 31, kMost >> 8, kMost, -kMost, -kMost - 1});
}

/// Words, and the single characters between them.
std::vector<std::string> pieces_of(const std::string& text) {
  std::vector<std::string> pieces;
  bool is_in_word = false;
  for (const char c : text) {
    const bool is_part = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
    if (!is_part || !is_in_word) pieces.emplace_back();
    pieces.back() += c;
    is_in_word = is_part;
  }
  return pieces;
}

std::string damaged(std::vector<std::string> pieces, Dice& dice) {
  const auto any_piece = [&]() -> std::string& {
    return pieces[dice.below(static_cast<int>(pieces.size()))];
  };
  const auto any_word = [&](auto begins_with) -> std::string& {
    while (true) {
      if (std::string& piece = any_piece(); begins_with(piece[0]) != 0) return piece;
    }
  };
  switch (dice.below(8)) {
    case 0:
      any_piece().clear();
      break;
    case 1:
      any_piece() = std::string(1, static_cast<char>(dice.below(256)));
      break;
    case 2:
      pieces.resize(dice.below(static_cast<int>(pieces.size())));
      break;
    case 3:
      std::swap(any_piece(), any_piece());
      break;
    case 4:
    case 5:
      any_word(isalpha) = any_word(isalpha);
      break;
    default: {
      std::string& number = any_word(isdigit);
      number = std::to_string(odd_number(std::atoll(number.c_str()), dice));
    }
  }
  std::string text;
  for (const std::string& piece : pieces) text += piece;
  return text;
}

TEST(RandomText, IsRefusedOrCompilesWhenDamaged) {
  const auto [first, last] = seed_range(36);
  int refused = 0, compiled = 0;
  for (std::uint64_t seed = first; seed < last; ++seed) {
    const ir::Program program = seed % 3 == 0
                                    ? mapped_program(seed, kFewSteps)
                                    : random_program(seed, Flavour::kMixed, kFewSteps).program;
    const std::vector<std::string> pieces = pieces_of(format_as(program));
    Dice dice(seed);
    bool has_compiled = false;
    for (int trial = 0; trial < 100; ++trial) {
      const std::string text = damaged(pieces, dice);
      announce(seed, text);
      std::optional<ir::Program> parsed;
      try {
        parsed = ir::parse(text, {.file_name = "f", .closures_from = program});
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), ::testing::ContainsRegex("^f:[0-9]+:[0-9]+: "));
        ++refused;
        continue;
      }
      verify(*parsed);
      expect_round_trip(*parsed);
      if (has_compiled || fingerprint(*parsed) == fingerprint(program)) continue;
      try {
        detail::list(*parsed, seed % 2 == 0 ? "cpu" : "sm_90");
        has_compiled = true;
        ++compiled;
      } catch (const Error& error) {
        // These depend on the whole program, so the parser leaves them to the compiler.
        EXPECT_THAT(error.what(), ::testing::ContainsRegex("axis|between devices|too large"))
            << text;
      }
    }
  }
  EXPECT_GT(refused, 50 * (last - first));
  EXPECT_GE(compiled, (last - first) / 2);
}

/// Changes a parameter a little, or to an extreme.
struct Tamper {
  Dice& dice;

  void operator()(bool& flag) const { flag = !flag; }
  void operator()(std::int64_t& number) const { number = odd_number(number, dice); }
  void operator()(DType& dtype) const { dtype = static_cast<DType>(dice.below(13)); }
  void operator()(Dims& list) const {
    if (list.empty() || dice.chance(0.1)) return list.push_back(dice.below(3));
    const int at = dice.below(list.size());
    if (dice.chance(0.9)) return (*this)(list[at]);
    list = ir::drop(list, {at});
  }
  template <class Other>
  void operator()(Other& /*value*/) const {}
};

bool is_small(const ir::Type& type) {
  // The extents of an empty array count too, since loops may run over them.
  std::int64_t size = 1;
  for (const std::int64_t extent : type.shape) size *= std::max<std::int64_t>(extent, 1);
  return size < 20'000;
}

/// The equation alone, with a parameter and perhaps an operand changed, if its type rule allows.
std::optional<ir::Program> tampered(const ir::Program& program, const ir::Equation& equation,
                                    Dice& dice) {
  std::vector<ir::Attribute> attributes = equation.op.attributes();
  std::visit(Tamper{dice}, attributes[dice.below(static_cast<int>(attributes.size()))].value);
  const ir::Primitive& primitive = equation.op.primitive();
  try {
    ir::ProgramBuilder builder;
    const auto inputs = detail::each(program.types(equation.inputs), [&](ir::Type type) {
      if (dice.chance(0.15)) Tamper{dice}(type.shape);
      if (dice.chance(0.15)) Tamper{dice}(type.dtype);
      return builder.add_input(type);
    });
    std::vector<ir::Var> outputs =
        builder.add({primitive, primitive->params(attributes)}, inputs, {});
    return std::move(builder).build(std::move(outputs));
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Damaged text seldom keeps its declared types right. Here the type rules give the new ones, so
// whatever they let through reaches the code generator.
TEST(TypeRules, AllowOnlyParametersThatCompileAndRun) {
  const auto [first, last] = seed_range(40);
  int checked = 0;
  for (std::uint64_t seed = first; seed < last; ++seed) {
    const ir::Program program = random_program(seed, Flavour::kMixed).program;
    Dice dice(seed);
    std::set<const ir::Primitive*> done;
    for (const ir::Equation& equation : program.equations()) {
      const ir::Op& op = equation.op;
      if (op.attributes().empty() || !op.programs().empty() || op.has_effects() ||
          op.is(ir::kConstant))
        continue;
      std::optional<ir::Program> changed;
      for (int trial = 0; trial < 8 && !changed; ++trial)
        changed = tampered(program, equation, dice);
      if (!changed ||
          !std::ranges::all_of(detail::joined(changed->input_types(), changed->output_types()),
                               is_small) ||
          !done.insert(&op.primitive()).second) {
        continue;
      }
      announce(seed, format_as(*changed));
      const ir::Program parsed = ir::parse(format_as(*changed));
      const ArraysFunction f = [&](const Arrays& inputs) { return eval(parsed, inputs); };
      const Arrays inputs = detail::each(parsed.input_types(), [&](const ir::Type& type) {
        return random_input(type, Flavour::kMixed, dice);
      });
      // Nothing bounds the rounding here, so computed floats need only agree on being NaN.
      const bool is_exact = op.family() == ir::Family::kShape || op.is(ir::kGather);
      const std::vector tolerances(parsed.outputs().size(),
                                   is_exact ? 0 : std::numeric_limits<double>::infinity());
      const Fault fault = check_equal(f, f, inputs, tolerances);
      EXPECT_FALSE(fault) << "seed " << seed << ": " << *fault << "\n" << parsed;
      ++checked;
    }
  }
  EXPECT_GT(checked, 3 * (last - first));
}

}  // namespace
}  // namespace weft::testing
