// What the labels claim is checked on the reference evaluator: where a label passes through, the op
// on a slice of its operands must give that slice of its results.
#include "weft/ir/analysis/labels.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "tests/random/generator.h"
#include "tests/support/expect.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/passes/cut.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/selection.h"

namespace weft::testing {
namespace {

using detail::Arrays;
using ir::Role;

Arrays evaluate(const ir::Program& program, const Arrays& inputs) {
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
  return detail::each(results, [](ir::View x) { return detail::copy_from_host(x.type, x.data); });
}

/// The outputs of the program that `build` makes from these inputs.
template <class Build>
Arrays evaluate_built(const Arrays& inputs, const Build& build) {
  ir::Rewriter rewriter;
  const ir::Vars outputs = build(
      rewriter, detail::each(inputs, [&](const Array& x) { return rewriter.add_input(x.type()); }));
  return evaluate(std::move(rewriter).finish(outputs), inputs);
}

/// Units `first` up to `end` of a label.
struct Range {
  std::int64_t label, first, end, units;
};

Arrays sliced(const Arrays& arrays, const std::vector<Dims>& labels, const Range& range) {
  return evaluate_built(arrays, [&](ir::Rewriter& rewriter, ir::Vars vars) {
    for (std::size_t i = 0; i < vars.size(); ++i) {
      const int axis = ir::position(labels[i], range.label);
      if (axis < 0) continue;
      const std::int64_t unit = arrays[i].shape()[axis] / range.units;
      vars[i] =
          rewriter.slice_axis(vars[i], axis, range.first * unit, (range.end - range.first) * unit);
    }
    return vars;
  });
}

Arrays run_part(const ir::Op& op, const ir::OpLabels& labels, const Arrays& operands,
                const Range& range) {
  ir::Cut cut{detail::Mask(labels.labels.size()), range.end - range.first, range.units};
  cut.labels[range.label] = true;
  return evaluate_built(sliced(operands, labels.operands, range),
                        [&](ir::Rewriter& rewriter, const ir::Vars& vars) {
                          return ir::add_part(rewriter, op, labels, cut, vars,
                                              rewriter.constant(ir::Scalar::of(range.first)));
                        });
}

/// LAPACK rounds a solve for one column otherwise than one for several.
bool solves(const ir::Op& op) {
  return op.name().ends_with("solve") ||
         std::ranges::any_of(op.programs(), [](const ir::Program& program) {
           return std::ranges::any_of(program.equations(), solves, &ir::Equation::op);
         });
}

/// Checks each label that passes, on its last units. Gives how many do.
int check_passing(const ir::Op& op, const Arrays& operands, const Arrays& results,
                  const ir::CountingAxes& counting = {}) {
  const ir::OpLabels labels = ir::label_axes(op, detail::types_of(operands), counting);
  int count = 0;
  for (std::int64_t label = 0; label < std::ssize(labels.labels); ++label) {
    const ir::Label& own = labels.labels[label];
    if (own.role != Role::kPasses) continue;
    const Range range{label, (own.units + 1) / 2, own.units, own.units};
    const Arrays actual = run_part(op, labels, operands, range);
    const Arrays expected = sliced(results, labels.results, range);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      const bool may_round = solves(op) && is_float(actual[i].dtype());
      EXPECT_TRUE(may_round ? is_close(actual[i], expected[i]) : equals(actual[i], expected[i]))
          << op.name() << ", label " << label;
    }
    ++count;
  }
  return count;
}

ir::Op as_call(const ir::Program& program) { return ir::Op(ir::kCall).with_programs({program}); }

/// Such as "ab,bc->ac b:folded". Axes with no label are dots.
std::string signature_of(const ir::OpLabels& labels) {
  const auto letter = [](std::int64_t label) {
    return label == ir::kNoLabel ? '.' : static_cast<char>('a' + label);
  };
  const auto spelled = [&](const std::vector<Dims>& arrays) {
    std::string text;
    for (const Dims& array : arrays) {
      if (&array != arrays.data()) text += ',';
      for (const std::int64_t label : array) text += letter(label);
    }
    return text;
  };
  std::string text = spelled(labels.operands) + "->" + spelled(labels.results);
  for (const auto& [role, name] : std::map<Role, std::string>{
           {Role::kFolded, "folded"}, {Role::kShifted, "shifted"}, {Role::kWhole, "whole"}}) {
    std::string letters;
    for (std::int64_t label = 0; label < std::ssize(labels.labels); ++label) {
      if (labels.labels[label].role == role) letters += letter(label);
    }
    if (!letters.empty()) text += " " + letters + ":" + name;
  }
  return text;
}

/// Small whole numbers, whose sums are exact in any order.
Array numbers(const Shape& shape, DType dtype = f64) {
  std::vector<int> values(ir::product(shape));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<int>(i * i % 11 % 5);
  return array(values, shape).astype(dtype);
}

void check_folded(const ir::Op& op, const ir::OpLabels& labels, const Arrays& operands,
                  const Arrays& results) {
  for (std::int64_t label = 0; label < std::ssize(labels.labels); ++label) {
    const ir::Label& own = labels.labels[label];
    if (own.role != Role::kFolded) continue;
    const Arrays front = run_part(op, labels, operands, {label, 0, 1, own.units});
    const Arrays back = run_part(op, labels, operands, {label, 1, own.units, own.units});
    for (const std::int64_t i : own.folded_into) {
      EXPECT_TRUE(equals(ir::Op(*own.combiner)(front[i], back[i]), results[i])) << op.name();
    }
  }
}

/// The op's signature, after checking what that claims.
std::string checked(const ir::Op& op, const Arrays& operands) {
  const Arrays results = evaluate_built(
      operands, [&](ir::Rewriter& rewriter, const ir::Vars& x) { return rewriter.add_all(op, x); });
  const ir::OpLabels labels = ir::label_axes(op, detail::types_of(operands));
  check_passing(op, operands, results);
  check_folded(op, labels, operands, results);
  return signature_of(labels);
}

template <class F, class... Args>
std::string checked_function(const F& f, const Args&... args) {
  const ir::Program program = ir::eliminate_dead_code(ir::inline_calls(make_ir(f)(args...)));
  return checked(as_call(program), {args...});
}

TEST(Labels, EveryPrimitiveHasARule) {
  for (const ir::Primitive* primitive : ir::all_primitives()) {
    EXPECT_TRUE(ir::has_label_rule(*primitive)) << primitive->name();
  }
}

TEST(Labels, OfElementwiseOpsAndViews) {
  const Array x = numbers({4, 3, 5});
  EXPECT_EQ(checked(ir::kAdd, {numbers({4, 1, 5}), numbers({3, 1})}), "a.b,c.->acb");
  EXPECT_EQ(checked(ir::kBroadcast({{2, 4, 3}}), {numbers({4, 1})}), "a.->bac");
  EXPECT_EQ(checked(ir::kTranspose({{2, 0, 1}}), {x}), "abc->cab");
  EXPECT_EQ(checked(ir::kIota({f32, {4, 6}, 1}), {}), "->ab");
  EXPECT_EQ(checked(ir::kSlice({{0, 2, 1}, {1, -1, 1}, {4, 3, 2}}), {x}), "abc->abc bc:shifted");
  EXPECT_EQ(checked(ir::kPad({{0, 1, 0}, {0, 0, 0}, {0, 0, 1}}), {x, array(7.).astype(f64)}),
            "abc,->abc bc:shifted");
  EXPECT_EQ(checked(ir::kConcatenate({1}), {x, numbers({4, 1, 5})}), "abc,a.c->abc b:shifted");
}

TEST(Labels, PassThroughAReshapeIfTheySurviveOrLeadAGroup) {
  EXPECT_EQ(checked(ir::kReshape({{12, 1, 5}}), {numbers({4, 3, 5})}), "abc->a.c b:whole");
  EXPECT_EQ(checked(ir::kReshape({{4, 3}}), {numbers({12})}), "a->ab b:whole");
  EXPECT_EQ(checked(ir::kReshape({{6, 2}}), {numbers({4, 3})}), "ab->ac bc:whole");
  EXPECT_EQ(checked(ir::kReshape({{3, 4}}), {numbers({4, 3})}), "ab->ac abc:whole");
  EXPECT_EQ(checked(ir::kReshape({{0, 4}}), {numbers({4, 0})}), "a.->.b ab:whole");
}

TEST(Labels, OfSumsProductsAndConvolutions) {
  const Array x = numbers({4, 3, 5});
  EXPECT_EQ(checked(ir::kReduceMax({{0, 2}}), {x}), "abc->b ac:folded");
  EXPECT_EQ(checked(ir::kCumSum({1}), {x}), "abc->abc b:whole");
  EXPECT_EQ(checked(ir::kDot({{0, 1, 2}, {0, 2, 3}, {0, 3, 1}}), {x, numbers({4, 5, 2})}),
            "abc,acd->adb c:folded");
  ir::Conv conv{{2, 6, 4}, {3, 4, 2}, {1}, {0}, {0}, {1}};
  const Array input = numbers(conv.input), kernel = numbers(conv.kernel),
              output = numbers(conv.output());
  EXPECT_EQ(checked(ir::kConv(conv), {input, kernel}), "abc,dce->abe c:folded b:shifted d:whole");
  EXPECT_EQ(checked(ir::kConvInput(conv), {output, kernel}),
            "abc,dec->abe c:folded b:shifted d:whole");
  EXPECT_EQ(checked(ir::kConvKernel(conv), {input, output}),
            "abc,abd->ecd a:folded b:shifted e:whole");
  conv.kernel[1] = conv.groups = 2;
  EXPECT_EQ(checked(ir::kConv(conv), {input, numbers(conv.kernel)}),
            "abc,dce->abe b:shifted cde:whole");
}

TEST(Labels, OfGathersAndScatters) {
  const ir::Windows rows{.axes = {0}, .window = {2, 3}, .clamp = true};
  const Array table = numbers({6, 3}), at = numbers({5}, i32), updates = numbers({5, 2, 3});
  EXPECT_EQ(checked(ir::kGather(rows), {table, at}), "ab,c->cdb ad:whole");
  EXPECT_EQ(checked(ir::kScatterSet(rows), {table, updates, at}), "ab,cdb,c->ab acd:whole");
  EXPECT_EQ(checked(ir::kScatterAdd(rows), {zeros_like(table), updates, at}),
            "ab,cdb,c->ab c:folded ad:whole");
}

TEST(Labels, FollowTheIndexThatVmapAdds) {
  const Array x = numbers({6, 5}), at = numbers({6}, i32);
  const auto read = [](Array row, Array i) { return row[i]; };
  const auto write = [](Array row, Array i) { return row.at(i).set(9); };
  EXPECT_EQ(checked_function(vmap(read), x, at), "ab,a->a b:whole");
  EXPECT_EQ(checked_function(vmap(write), x, at), "ab,a->ab b:whole");
}

TEST(Labels, OfSortsAndFactorisations) {
  const Array a = numbers({4, 3, 3}) + 20 * eye(3, f64), b = numbers({4, 3, 2});
  EXPECT_EQ(checked(ir::kArgsort({}), {b}), "abc->abc c:whole");
  EXPECT_EQ(checked(ir::kArgselect({.count = 2}), {b}), "abc->abd cd:whole");
  EXPECT_EQ(checked_function([](Array m) { return linalg::cholesky(m); }, a),
            "abc->ade bcde:whole");
  EXPECT_EQ(checked_function([](Array m) { return linalg::det(m); }, a), "abc->a bc:whole");
  EXPECT_EQ(checked_function([](Array m, Array y) { return linalg::solve(m, y); }, a, b),
            "abc,ade->ade bcd:whole");
}

TEST(Labels, OfCollectivesAndPmap) {
  const ir::Collective over{.axes = {"i"}, .groups = {}, .size = 4};
  const auto of = [](const ir::Op& op, const Shape& shape) {
    return signature_of(ir::label_axes(op, std::vector{ir::Type{f32, shape}}));
  };
  EXPECT_EQ(of(ir::kPsum(over), {4, 3}), "ab->ab");
  EXPECT_EQ(of(ir::kAllGather(over), {3}), "a->ba b:whole");
  EXPECT_EQ(of(ir::kPsumScatter(over), {4, 3}), "ab->b a:whole");
  EXPECT_EQ(of(ir::kAllToAll(over), {4, 3}), "ab->ab a:whole");
  const ir::Program body = make_ir([](Array x) { return x.T(); })(zeros({3, 5}));
  EXPECT_EQ(of(ir::kPmap({"i", 4, {1}, {1}, {}}).with_programs({body}), {4, 3, 5}),
            "abc->dcb ad:whole");
}

TEST(Labels, InAProgramHaveTheirMostDemandingRole) {
  const Array x = numbers({4, 3});
  EXPECT_EQ(checked_function([](Array y) { return sum(y * y, {.axis = 0}); }, x), "ab->b a:folded");
  EXPECT_EQ(checked_function([](Array y) { return y - sum(y, {.axis = 0}); }, x), "ab->ab a:whole");
  EXPECT_EQ(checked_function([](Array y) { return matmul(y, y.T()); }, x),
            "ab->aa b:folded a:whole");
  EXPECT_EQ(checked_function([](Array y) { return ravel(y) + arange(12); }, x), "ab->a b:whole");
  const auto sum_of_pairs = jit([](Array y, Array z) { return sum(y.reshape({4, 1}) * z); });
  EXPECT_EQ(checked(as_call(make_ir([&](Array y) { return sum_of_pairs(y, y); })(numbers({4}))),
                    {numbers({4})}),
            "a-> a:whole");
}

TEST(Labels, PassThroughALoopOnlyIfTheyDoOnEveryTrip) {
  using Pair = std::pair<Array, Array>;
  const Array x = numbers({4, 4});
  const auto repeat = [](const auto& step) {
    return [step](Array a, Array b) {
      return fori_loop(0, 3, [&](Array, Pair state) { return step(state); }, Pair(a, b));
    };
  };
  EXPECT_EQ(checked_function(repeat([](Pair s) { return Pair(s.second, s.first.T() + 1); }), x, x),
            "aa,aa->aa,aa a:whole");
  // Only on the second trip does the first carry meet the running sum.
  const auto swap = [](Pair s) { return Pair(cumsum(s.second, {.axis = 1}), s.first); };
  EXPECT_EQ(checked_function(repeat(swap), x, x), "ab,ab->ab,ab b:whole");
  const auto stacked = [](Array start, Array xs) {
    return scan([](Array c, Array row) { return Pair(c + row, c * row); }, start, xs);
  };
  EXPECT_EQ(checked_function(stacked, numbers({3}), numbers({5, 3})), "a,ba->a,ca bc:whole");
}

TEST(Labels, PassThroughABranchOnlyIfTheyDoOnEachSide) {
  const auto choose = [](Array which, Array x) {
    return cond(
        which > 0, [](Array y) { return y + 1; }, [](Array y) { return cummax(y, {.axis = 0}); },
        x);
  };
  EXPECT_EQ(checked_function(choose, array(0), numbers({4, 3})), ",ab->ab a:whole");
}

TEST(Labels, PassThroughAWhileWhoseRowsEndAtDifferentTimes) {
  const auto until_large = [](Array x) {
    return while_loop([](Array y) { return any(y < 50); }, [](Array y) { return 2 * y + 1; }, x);
  };
  EXPECT_EQ(checked_function(vmap(until_large), numbers({6, 3})), "ab->ab b:whole");
  // Here the rows that are large go on growing until the last one is.
  EXPECT_EQ(checked_function(until_large, numbers({6})), "a->a a:whole");
}

/// Checks each equation on the values that it gets. Gives how many labels pass.
int check_equations(const ir::Program& program, const Arrays& inputs) {
  const ir::CountingAxes counting = ir::find_counting_axes(program);
  Arrays values(program.var_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) values[program.inputs()[i]] = inputs[i];
  int count = 0;
  for (const ir::Equation& equation : program.equations()) {
    const Arrays operands = detail::picked(values, equation.inputs);
    const Arrays results = evaluate_built(operands, [&](ir::Rewriter& rewriter, const ir::Vars& x) {
      return rewriter.add_all(equation.op, x);
    });
    for (std::size_t i = 0; i < results.size(); ++i) values[equation.outputs[i]] = results[i];
    count +=
        check_passing(equation.op, operands, results, detail::picked(counting, equation.inputs));
  }
  return count;
}

constexpr std::uint64_t kSeeds = 150;

TEST(Labels, HoldForEachEquationOfRandomPrograms) {
  int passing = 0;
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    const RandomProgram subject = random_program(seed, Flavour::kMixed, 20);
    passing += check_equations(subject.program, subject.inputs);
  }
  EXPECT_GT(passing, 10 * kSeeds);
}

TEST(Labels, HoldForWholeRandomProgramsAndFindMostBatchesOfVmap) {
  constexpr int kRows = 7;
  int mapped = 0, found = 0;
  for (std::uint64_t seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    const RandomProgram subject = random_program(seed, Flavour::kMixed, 12);
    const auto is_large = [](const Array& x) { return x.size() > 2000; };
    if (subject.inputs.empty() || std::ranges::any_of(subject.inputs, is_large)) continue;
    Dice dice(seed);
    const Arrays inputs = detail::each(subject.inputs, [&](const Array& x) {
      return random_input({x.dtype(), ir::inserted(x.shape(), 0, kRows)}, Flavour::kMixed, dice);
    });
    const ir::Program program = ir::eliminate_dead_code(ir::inline_calls(
        make_ir(vmap([&](const Arrays& row) { return eval(subject.program, row); }))(inputs)));
    check_passing(as_call(program), inputs, evaluate(program, inputs));

    const ir::ProgramLabels labels = ir::label_axes(program);
    ++mapped;
    found += std::ranges::all_of(program.inputs(), [&](ir::Var input) {
      return labels.labels[labels.vars[input][0]].role == Role::kPasses;
    });
  }
  EXPECT_GT(mapped, kSeeds / 3);
  EXPECT_GT(found, mapped / 2) << "of " << mapped;
}

}  // namespace
}  // namespace weft::testing
