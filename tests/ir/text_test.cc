// Programs as text: exact round trips, what people type, and what must be refused. The random
// programs and the fuzzing are in tests/random/text_test.cc.
#include <cstdint>
#include <random>
#include <set>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/define.h"
#include "weft/ir/wrappers.h"
#include "weft/weft.h"

namespace weft::ir {
namespace {

using ::testing::AssertionResult, ::testing::HasSubstr;
using testing::equals, testing::throws;

const bool kHasDevices = (set_cpu_device_count(2), true);

/// A primitive of a user's, with each kind of member that its parameters may have.
struct Knobs {
  enum class Mode : std::uint8_t { kFast, kExact };
  int count = 3;
  double step = 0.5;
  Mode mode = Mode::kFast;
  std::vector<float> weights;
  std::vector<std::uint8_t> bytes;
};
const PrimitiveWith<Knobs> kKnobs("my.knobs",
                                  {.family = Family::kHost,
                                   .type = [](const Op&, auto) { return std::vector<Type>(); },
                                   .evaluate = nullptr});

AssertionResult round_trips(const Program& program) {
  const Program parsed = parse(format_as(program), {.closures_from = program});
  if (fingerprint(parsed) == fingerprint(program)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << program << "\nbecomes\n" << parsed;
}

AssertionResult refuses(const std::string& text, std::string_view message) {
  return throws([&] { parse(text, {.file_name = "f.ir"}); }, message);
}

/// A program with these equations on the second line.
std::string with(const std::string& equations) {
  return "{ lambda x:f32[2] i:i32[] . let\n" + equations + "\nin () }";
}

std::string replaced(std::string text, std::string_view old_part, std::string_view new_part) {
  for (auto at = text.find(old_part); at != std::string::npos;
       at = text.find(old_part, at + new_part.size())) {
    text.replace(at, old_part.size(), new_part);
  }
  return text;
}

Scalar literal(const std::string& text) {
  return parse("{ lambda . let in (" + text + ") }").equations()[0].op.as<Constant>().value;
}

void add_names(const Program& program, std::set<std::string_view>& names) {
  for (const Equation& equation : program.equations()) {
    names.insert(equation.op.name());
    for (const Program& nested : equation.op.programs()) add_names(nested, names);
  }
}

Program with_custom_rules() {
  const auto f = [](Array x) { return sin(x); };
  const auto doubled = custom_jvp(f, [](Array x, Array dx) { return std::pair(sin(x), 2 * dx); });
  const auto tripled = custom_vjp(
      f, [](Array x) { return std::pair(sin(x), x); }, [](Array, Array dy) { return 3 * dy; });
  return make_ir([&](Array x) {
    return std::tuple(doubled(x), tripled(x), jvp(tripled, zeros({}), zeros({})).second);
  })(array(1.f));
}

Program with_solves() {
  return make_ir([](Array a) {
    const auto scaled = [&](Array x) { return a * x; };
    return std::pair(solvers::cg(scaled, a).value, solvers::root(scaled, a).value);
  })(array(1.f));
}

TEST(Text, Version1StillOpensAndMeansTheSame) {
  const Program program = parse(testing::read_file("tests/ir/version_1.ir"));
  ::testing::internal::CaptureStdout();
  const std::vector<Array> y =
      eval(program, {array({1.f, 3.f}), array({1, 7}), array({{4., 2.}, {2., 5.}}).astype(f64)});
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "x = [1. 3.]\n");
  EXPECT_TRUE(equals(y[0], array({2.f, -1.f, -2.f, -3.f})));
  EXPECT_TRUE(equals(y[1], array({9.f, 2.f, 9.f, 3.f, 9.f, 9.f})));
  EXPECT_TRUE(equals(y[2], array({3.f, 10.f}).reshape({1, 2, 1})));
  EXPECT_NEAR(y[3].item<double>(), 16, 1e-12);
  EXPECT_TRUE(equals(y[4], array(39.f)));
  EXPECT_TRUE(equals(y[5], array({39.f, 35.f, 27.f})));
  EXPECT_TRUE(equals(y[6], array({4.f, 4.f})));
  EXPECT_TRUE(equals(y[7], array({0.f, 4.f})));
  EXPECT_THAT(y[8].to_vector<std::int64_t>(), ::testing::ElementsAre(1, -2, 3, INT64_MAX));
}

TEST(Text, EveryPrimitiveRoundTrips) {
  std::set<std::string_view> names;
  for (const Program& program : {parse(testing::read_file("tests/ir/version_1.ir")),
                                 with_custom_rules(), with_solves(), parse(with("= \"my.knobs\"")),
                                 parse("{ lambda a:f32[4] . let b:i32[2] = "
                                       "argselect[descending=true start=1 count=2] a in (b) }"),
                                 parse(R"({ lambda a:f32[4] . let b:f32[4] =
                                   reshard[mesh=["x=2","cpu:0","cpu:1"] splits=["x"]] a in (b) })"),
                                 parse(R"({ lambda a:f32[] . let
                                   b:f32[] = assume_uniform[axes=["i"]] a
                                   c:f32[] = expect_uniform[axes=["i"]] b in (c) })"),
                                 parse(R"({ lambda a:c64[4] . let
                                   b:c64[4] = add a complex(-0,nan(0xffc00001)):c64
                                   c:f32[4] = real b  d:f32[4] = imag b
                                   e:f32[4] f:f32[4] = planar_fft[length=4] c d
                                   g:f32[3] h:f32[3] = planar_rfft[length=4] e
                                   i:f32[4] = planar_irfft[length=4] g h
                                   j:c64[4] = to_complex f i
                                   k:c128[2] = array[value=c128[2]{complex(0.1,-inf),2}]
                                   in (j, k, complex(1,2):c128, complex(1,3):c128) })"),
                                 parse(R"({ lambda a:f32[2,2] . let
                                   s:f32[2] u:f32[2,2] v:f32[2,2] = svd[complete=true] a
                                   t:f32[2] = svd[vectors=false] u
                                   w:c64[2] x:c64[2,2] = eig v in (s, t, w, x) })"),
                                 parse("{ lambda . let a:f32[] = unwritten[dtype=f32] in (a) }")}) {
    EXPECT_TRUE(round_trips(program));
    add_names(program, names);
  }
  for (const Primitive* primitive : all_primitives()) {
    EXPECT_TRUE(names.contains(primitive->name()))
        << "add a program with " << primitive->name() << " to the list above";
  }
}

TEST(Text, KeepsEveryBitOfANumber) {
  std::mt19937_64 random(0);
  for (int number = 1; number <= static_cast<int>(f64); ++number) {
    const auto dtype = static_cast<DType>(number);
    const int width = 8 * itemsize(dtype);
    // All patterns of 16 bits. Wider ones have every exponent, with the least fraction or any.
    const auto bytes = std::make_shared<std::vector<char>>();
    ProgramBuilder builder;
    std::vector<Var> outputs;
    for (std::uint64_t top = 0; top < std::uint64_t{1} << std::min(width, 16); ++top) {
      std::uint64_t bits = top;
      if (width > 16)
        bits = top << (width - 16) | (top % 4 == 0 ? top / 4 % 2 : random() >> (80 - width));
      bytes->insert(bytes->end(), reinterpret_cast<char*>(&bits),
                    reinterpret_cast<char*>(&bits) + width / 8);
      if (top % 16 == 0) outputs.push_back(builder.add(kConstant({{dtype, bits}}), {}, {})[0]);
    }
    const Type type{dtype, {bytes->size() / itemsize(dtype)}};
    outputs.push_back(builder.add(kArray({{type, {bytes, bytes->data()}}}), {}, {})[0]);
    const Program program = std::move(builder).build(outputs);
    EXPECT_TRUE(fingerprint(parse(format_as(program))) == fingerprint(program)) << dtype;
  }
}

TEST(Text, ReadsNumbersAsIeeeDoes) {
  EXPECT_EQ(literal("-0:f32").bits, 0x8000'0000);
  EXPECT_EQ(literal("5e-324:f64").bits, 1);
  EXPECT_EQ(literal("+.5:f16").bits, 0x3800);
  EXPECT_EQ(literal("1E2:bf16").bits, 0x42c8);
  EXPECT_EQ(literal("nan:f64").bits, 0x7ff8'0000'0000'0000);
  EXPECT_EQ(literal("nan(0x7f800001):f32").bits, 0x7f80'0001);
  // Just above a tie, which a double would round onto.
  EXPECT_EQ(literal("1.0000000596046447754:f32").bits, 0x3f80'0001);
  EXPECT_EQ(literal("010:i8").bits, 10);
  for (const char* bad :
       {"128:i8", "-1:u64", "1.5:i32", "2:bool", "true:i32", "1e39:f32", "7e4:f16", "1e-9:f16",
        "1.2.3:f32", "+-1:f32", "0x10:i32", "nan:i32", "nan(0x1):f32", "nan(0x17fc00000):f32"}) {
    EXPECT_TRUE(throws([&] { literal(bad); }, "line 1, column 20: expected")) << bad;
  }
}

TEST(Text, KeepsConstantsInTheirPlaces) {
  const std::string text = R"(weft_ir 1
{ lambda a:i32[] . let
    b:i32[] = constant[value=7:i32]
    c:i32[] = constant[value=1:i32]
    d:i32[] = sub 2:i32 c
    e:i32[] = constant[value=2:i32]
    f:i32[] = add e 2:i32
  in (f, 3:i32) })";
  EXPECT_EQ(parse(text).equations().size(), 7);
  EXPECT_EQ(format_as(parse(text)), text);
}

TEST(Text, KeepsEveryByteOfAString) {
  std::string message;
  for (int byte = 0; byte < 256; ++byte) message += static_cast<char>(byte);
  ProgramBuilder builder;
  builder.add(kCheck({message}), {builder.add_input({bool_, {}})}, {});
  EXPECT_TRUE(round_trips(std::move(builder).build({})));
}

TEST(Text, HasAUsersParameters) {
  const Program program =
      parse(with("= \"my.knobs\"[step=0.25, weights=f32[2]{1,2} mode=1 bytes=[255]]"));
  const auto& knobs = program.equations()[0].op.as<Knobs>();
  EXPECT_EQ(knobs.count, 3);
  EXPECT_EQ(knobs.step, 0.25);
  EXPECT_EQ(knobs.mode, Knobs::Mode::kExact);
  EXPECT_THAT(knobs.weights, ::testing::ElementsAre(1, 2));
  EXPECT_THAT(knobs.bytes, ::testing::ElementsAre(255));
  EXPECT_TRUE(round_trips(program));
  for (const std::string bad :
       {"count=3000000000", "bytes=[256]", "weights=i32[1]{1}", "step=1:f32"}) {
    EXPECT_TRUE(refuses(with("= \"my.knobs\"[" + bad + "]"), "f.ir:2:3: the value of `")) << bad;
  }
}

TEST(Text, TakesWhatPeopleTypeAndSave) {
  const std::string plain =
      "weft_ir 1\n{ lambda a:f32[2,3] b:f32[] . let\n    c:f32[2,3] = cumsum[axis=1 reverse=false] "
      "a\n"
      "    d:f32[2,3] = mul c 2:f32\n  in (d, b) }";
  for (const std::string& text : {
           "\xef\xbb\xbf" + plain + "\n\n",
           replaced(plain, "\n", "\r\n"),
           replaced(plain, "\n", " # a comment, with \"anything\" { in it: \xc3\xa9\r"),
           replaced(plain, "\n", "// a comment\n\n") + "# to the end",
           replaced(plain, " ", "\t"),
           replaced(plain, " ", "\xc2\xa0"),
           replaced(plain, "\n", " "),
           std::string(
               "{lambda let : f32[ 2 , 3, ], Bias_2:f32[].let sum:f32[2,3]=cumsum[axis = 1,]let "
               "f32:f32[2,3]=mul sum 2.0 : f32 in(f32,Bias_2,)}"),
       }) {
    EXPECT_EQ(format_as(parse(text)), plain);
  }
}

TEST(Text, ErrorsGiveTheLineTheColumnAndWhatWasExpected) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "1:1: expected `{ lambda`, but found the end of the text"},
      {"weft_ir 2 {", "1:9: expected a version from 1 to 1, but found 2, which needs a newer Weft"},
      {std::string("\xff\xfe{\0", 4), "1:1: the text is UTF-16"},
      {"\xef\xbb\xbf#\r\n\r\n\t?", "3:2: expected `{ lambda`, but found `?`"},
      {"{ lambda x:f32[] let in () }", "1:18: expected an input such as `x:f32[3]`, or `. let`"},
      {"{ lambda x:float[] . let in () }", "1:12: expected a dtype"},
      {"{ lambda x:f32 . let in () }", "1:16: expected a shape"},
      {"{ lambda x:f32[2 3] . let in () }", "1:18: expected `,` or `]`, but found `3`"},
      {"{ lambda x:f32[-1] . let in () }", "1:12: the shape [-1] has a negative extent"},
      {"{ lambda . let in () } }", "1:24: expected the end of the text, but found `}`"},
      {"{ lambda . let", "1:15: expected an equation, or `in` and the outputs"},
      {with("y:f32[2] = sine x"), "2:12: expected a primitive, but none is registered as `sine`"},
      {with("y:f32[2] = sin y"), "2:16: expected a variable, but `y` is not assigned before this"},
      {with("x:f32[2] = sin x"), "2:1: expected a new name, but `x` is assigned already"},
      {with("y:f32[2] = sin x z = sin y"), "2:20: expected `:` and a type, as in `z:f32[3]`"},
      {with("y:f32[2] = mul x 2"), "3:1: expected `:` and the number's dtype"},
      {with("y:f32[2] = mul x, x"), "2:17: expected an operand, an equation, or `in`"},
      {with("y:f32[2] = cumsum[axes=0] x"),
       "2:19: expected `]` or a parameter of cumsum (`axis`, `reverse`)"},
      {with("y:f32[2] = cumsum[axis=0 axis=0] x"),
       "2:26: expected `]` or a parameter of cumsum (`reverse`)"},
      {with("y:f32[2] = cumsum[reverse=1] x"), "2:27: expected `true` or `false`, but found `1`"},
      {with("= check[message=\"\xc3\xa9\\q\"] x"), "2:19: expected one of the escapes"},
      {with("= check[message=\"open] x"), "2:17: expected a `\"` to close this string"},
      {with("= check[message=\xe2\x80\x9cno] x"),
       "2:17: expected a string in straight double quotes, but found `\xe2\x80\x9c`"},
      {with("y:u8[] = array[value=u8[1000000000000]{1}]"),
       "2:22: expected 1000000000000 elements for u8[1000000000000], but found 1"},
      {with("= call { lambda . let in (x) }"),
       "2:27: expected a variable, but `x` belongs to an outer program"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_TRUE(refuses(text, std::string("f.ir:") + message)) << text;
  EXPECT_ERROR(parse("{ lambda\n !"), "parse: line 2, column 2: expected");
}

TEST(Verifier, RefusesWhatIsIllTyped) {
  const std::string nothing = " { lambda . let in () }";
  const std::pair<std::string, const char*> cases[] = {
      {"y:f32[3] = sin x",
       "2:1: the results of sin have the types (f32[3]), but must have (f32[2])"},
      {"= sin x", "2:1: the results of sin have the types (), but must have (f32[2])"},
      {"y:f32[2] = add x i", "2:12: add: add takes operands of one dtype"},
      {"y:f32[2] = sin x" + nothing, "sin takes 0 nested programs, but has 1"},
      {"= barrier" + nothing, "barrier takes 0 nested programs"},
      {"= call" + nothing + nothing, "call takes 1 nested program, but has 2"},
      {"= cond i", "needs a nested program for each branch"},
      {"= while[max_steps=-2] { lambda . let in (true:bool) }" + nothing, "max_steps is -2"},
      {"= callback x", "has no function"},
      {"= custom_jvp[constants=1]" + nothing, "constants do not fit"},
      {"= custom_jvp" + nothing, "has no function"},
      {"y:f32[] = array", "has no elements"},
      {"= pmap[size=2 in_mapped=[2]] x { lambda a:f32[] . let in () }", "may hold only 0 and 1"},
      {"= pmap[size=300] { lambda . let = pmap[size=300]" + nothing + " in () }",
       "at most 65536 devices"},
      {"y:f32[2] = psum[axes=[\"i\",\"i\"]] x", "\"i\" is repeated"},
      {"y:f32[2] = psum[axes=[\"\"]] x", "cannot be empty"},
      {"y:f32[2] = psum[axes=[\"i\"] size=-1] x", "cannot have -1 participants"},
      {"y:f32[2] = ppermute[groups=[[0,99999999999]] size=2] x", "out of range"},
  };
  for (const auto& [equations, message] : cases)
    EXPECT_TRUE(refuses(with(equations), message)) << equations;
  EXPECT_TRUE(
      throws([] { Op(kConstant({{bool_, 2}})).result_types({}); }, "the bits 0x2 are no bool"));
}

TEST(Verifier, RefusesACollectiveThatDoesNotFitItsAxes) {
  const std::pair<std::string, const char*> cases[] = {
      {"b:f32[3] = all_gather[axes=[\"i\"] size=3] a", "is for 3 participants, but here it has 2"},
      {"b:f32[0] = all_gather[axes=[\"i\"] size=0] a", "is for 0 participants, but here it has 2"},
      {"b:f32[] = psum[axes=[\"i\"] groups=[[0,1],[2,3]] size=2] a", "the groups hold 4"},
      {"b:f32[] = ppermute[axes=[\"i\"] groups=[[0,2]]] a", "[0,2] is out of range for 2"},
  };
  for (const auto& [equation, message] : cases) {
    const std::string body = "{ lambda a:f32[] . let " + equation + " in (b) }";
    EXPECT_TRUE(refuses(with("= pmap[axis_name=\"i\" size=2 in_mapped=[1]] x " + body), message));
    // Alone it is a valid program, so the check waits until the axis is bound.
    const auto f = [program = parse(body)](const Array& a) { return eval(program, {a}); };
    EXPECT_TRUE(throws([&] { pmap(f, {.axis_name = "i"})(ones({2})); }, message));
    EXPECT_TRUE(throws([&] { vmap(f, {.axis_name = "i"})(ones({2})); }, message));
  }
  const Program part =
      parse("{ lambda a:f32[] . let b:f32[] = psum[groups=[[0,1]] size=2] a in (b) }");
  const auto f = [&](const Array& a) { return eval(part, {a}); };
  EXPECT_ERROR(jit(f)(1.f), "cannot run alone");
  EXPECT_TRUE(throws([&] { pmap(f)(ones({2})); }, "must name an axis"));
}

TEST(Text, FindsRulesInTheProgramThatHoldsThem) {
  const Program program = with_custom_rules();
  const std::string text = format_as(program);
  EXPECT_TRUE(refuses(text, "@\"rule\" is C++ code that is not registered"));
  const Program parsed = parse(text, {.closures_from = program});
  for (const int result : {0, 1}) {
    EXPECT_TRUE(equals(grad([&](Array x) { return eval(parsed, {x})[result]; })(array(1.f)),
                       array(2.f + result)));
  }
  for (const std::string& edited :
       {replaced(text, "f32", "f64"), with("= callback[function=@\"rule\"] x")}) {
    EXPECT_ERROR(parse(edited, {.closures_from = program}), "must keep the primitive");
  }
}

TEST(Text, DoesNotTakeAMappedPrintForAPlainOne) {
  const auto print = [](const Array& x) { debug_print("{}", x); };
  EXPECT_EQ(fingerprint(parse(format_as(make_ir(print)(1.f)))), fingerprint(make_ir(print)(1.f)));
  EXPECT_TRUE(refuses(format_as(make_ir(vmap(print))(ones({2}))), "not registered"));
}

std::string nested(int depth) {
  std::string text;
  for (int i = 0; i < depth; ++i) text += "{ lambda a:i32[] . let b:i32[] = cond a a ";
  text += "{ lambda a:i32[] . let b:i32[] = neg a";
  for (int i = 0; i <= depth; ++i) text += " in (b) }";
  return text;
}

TEST(Limits, BoundNestingAndRank) {
  const Program deepest = parse(nested(256));
  EXPECT_TRUE(round_trips(deepest));
  EXPECT_TRUE(equals(eval(deepest, {array(5)})[0], array(-5)));
  EXPECT_TRUE(refuses(nested(100'000), "nested more than 256 deep"));
  const auto one_more = jit([&](const Array& x) { return eval(deepest, {x}); });
  EXPECT_ERROR(make_ir(one_more)(array(5)), "nested more than 256 deep");

  const auto of_rank = [](int rank) {
    return fmt::format("{{ lambda x:f32{} . let in () }}", Dims::filled(rank, 1));
  };
  EXPECT_EQ(parse(of_rank(64)).input_types()[0].rank(), 64);
  EXPECT_TRUE(refuses(of_rank(65), "65 axes, but the most is 64"));
}

TEST(Limits, NothingRecursesOnTheLength) {
  constexpr int kLength = 100'000;
  std::string text = "{ lambda v0:i32[] . let\n";
  for (int i = 1; i <= kLength; ++i)
    text += fmt::format("v{}:i32[] = add v{} {}:i32\n", i, i - 1, i);
  const Program program = parse(text + fmt::format("in (v{}) }}", kLength));
  EXPECT_EQ(program.equations().size(), 2 * kLength);
  EXPECT_TRUE(fingerprint(parse(format_as(program))) == fingerprint(program));
}

}  // namespace
}  // namespace weft::ir
