#include "weft/library/sparse/dependence.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <limits>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/ops/index.h"
#include "weft/ir/mesh.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/library/sparse/op_rules.h"
#include "weft/transforms/rules/nested.h"

namespace weft::sparse {

using namespace detail;

namespace {

/// A program, with the last equation that needs each variable.
struct Body {
  explicit Body(const ir::Program& source) : program(source), last_uses(source.var_count()) {
    const std::span<const ir::Equation> equations = program.equations();
    for (std::size_t i = 0; i < equations.size(); ++i) {
      for (const ir::Var var : equations[i].inputs) last_uses[var] = i;
    }
    for (const ir::Var var : program.outputs()) last_uses[var] = equations.size();
  }

  const ir::Program& program;
  std::vector<std::size_t> last_uses;
};

/// Gives up the second list, so that its values can be updated in place.
Values followed_by(Values first, Values second) {
  std::ranges::move(second, std::back_inserter(first));
  return first;
}

char* bytes_of(Facts& facts) { return reinterpret_cast<char*>(facts.bytes->data()); }

Value row_of(Facts& stacked, std::int64_t row, const ir::Type& type) {
  const Set* first = stacked.sets.data() + row * type.size();
  Value result = std::make_shared<Facts>(Facts{Sets(first, first + type.size())});
  result->add_origins(stacked);
  if (!stacked.bytes) return result;
  result->bytes = room_for(type);
  std::copy_n(bytes_of(stacked) + row * type.bytes(), type.bytes(), bytes_of(*result));
  return result;
}

void set_row(Facts& stacked, std::int64_t row, const ir::Type& type, Facts& source) {
  std::ranges::copy(source.sets, stacked.sets.data() + row * type.size());
  stacked.add_origins(source);
  if (!source.bytes) stacked.bytes.reset();
  if (!stacked.bytes) return;
  std::copy_n(bytes_of(source), type.bytes(), bytes_of(stacked) + row * type.bytes());
}

/// Whether all that `a` says holds for `b` too, apart from the sets.
bool covers_all_but_sets(const Facts& a, const Facts& b) {
  return (!a.bytes || a.bytes == b.bytes) && a.is_from_seeds >= b.is_from_seeds &&
         a.is_from_arguments >= b.is_from_arguments;
}

bool covers_sets(const Facts& a, const Facts& b) {
  return std::ranges::equal(a.sets, b.sets, [](Set own, Set other) {
    return own == other || other == kZero || (other == kFixed && own != kZero);
  });
}

bool are_equal(const Value& a, const Value& b) {
  return a->sets == b->sets && covers_all_but_sets(*a, *b) && covers_all_but_sets(*b, *a);
}

Values captured_values(const Arrays& captured) {
  return each(captured, [](const Array& array) {
    if (is_tracer(array)) {
      Value value = filled(array.type(), kFixed);
      value->is_from_arguments = true;
      return value;
    }
    Words bytes = room_for(array.type());
    if (!bytes.empty()) std::memcpy(bytes.data(), host_data(array).get(), array.type().bytes());
    return known(array.type(), std::move(bytes));
  });
}

/// The `vmap` that computes the same, in which collectives are ordinary operations.
Traced as_vmap(const ir::Op& op, std::span<const ir::Type> types) {
  const auto& pmap = op.as<ir::Pmap>();
  const auto mapped = [&](std::span<const Array> inputs) {
    const Mask is_mapped(pmap.in_mapped.begin(), pmap.in_mapped.end());
    Arrays results = run_on_all_rows(evaluator_of(op.programs()[0]), as_batched(inputs, is_mapped),
                                     {pmap.size, pmap.axis_name});
    for (int i = 0; i < pmap.out_mapped.size(); ++i) {
      if (pmap.out_mapped[i] == 0) results[i] = results[i][0];
    }
    return results;
  };
  return trace("pmap", mapped, types);
}

class Analysis {
 public:
  IndexSets& sets() { return sets_; }

  Values run(const Body& body, Values inputs) {
    const ir::Program& program = body.program;
    Values values(program.var_count());
    const auto assign = [&](std::span<const ir::Var> vars, Values given) {
      for (std::size_t i = 0; i < vars.size(); ++i) values[vars[i]] = std::move(given[i]);
    };
    assign(program.inputs(), std::move(inputs));
    for (std::size_t i = 0; i < program.equations().size(); ++i) {
      const ir::Equation& equation = program.equations()[i];
      Values operands = picked(values, equation.inputs);
      for (const ir::Var var : equation.inputs) {
        if (body.last_uses[var] == i) values[var].reset();
      }
      assign(equation.outputs, apply(equation, program, std::move(operands)));
    }
    return picked(values, program.outputs());
  }

 private:
  Values apply(const ir::Equation& equation, const ir::Program& program, Values operands) {
    const ir::Op& op = equation.op;
    if (op.is(ir::kCond)) return cond(op, std::move(operands));
    if (op.is(ir::kWhile)) return while_loop(op, operands);
    if (op.is(ir::kScan)) return scan(op, operands, program.types(equation.outputs));
    if (op.is(ir::kPmap) && (process_count() == 1 || ir::is_over_mesh(op))) {
      const auto [mapped, captured] = as_vmap(op, program.types(equation.inputs));
      return run(Body(essentials_of(mapped)), joined(captured_values(captured), operands));
    }
    return rules_.apply(equation, program, std::move(operands));
  }

  /// What holds of an array that may be either.
  Value either_of(const Value& a, const Value& b) {
    if (a == b) return a;
    Value result = std::make_shared<Facts>(*a);
    for (std::size_t k = 0; k < b->sets.size(); ++k) {
      result->sets[k] = sets_.join(a->sets[k], b->sets[k]);
    }
    if (a->bytes != b->bytes) result->bytes.reset();
    result->add_origins(*b);
    return result;
  }

  Values cond(const ir::Op& op, Values operands) {
    const Value index = operands[0];
    operands.erase(operands.begin());
    const std::span<const ir::Program> branches = op.programs();
    if (index->bytes) {
      const std::int64_t chosen = static_cast<std::int32_t>(index->bytes->front());
      return run(Body(branches[std::clamp<std::int64_t>(chosen, 0, std::ssize(branches) - 1)]),
                 std::move(operands));
    }
    Values results = run(Body(branches[0]), operands);
    for (const ir::Program& branch : branches.subspan(1)) {
      const Values others = run(Body(branch), operands);
      for (std::size_t i = 0; i < results.size(); ++i)
        results[i] = either_of(results[i], others[i]);
    }
    return results;
  }

  Values scan(const ir::Op& op, const Values& operands, const std::vector<ir::Type>& types) {
    const auto& params = op.as<ir::Scan>();
    const Body body(op.programs()[0]);
    const Values constants = before(operands, params.constants);
    const Values xs = from(operands, params.constants + params.carries);
    const auto x_types = from(body.program.input_types(), params.constants + params.carries);
    const auto y_types = from(body.program.output_types(), params.carries);
    const Values ys = each(from(types, params.carries), [](const ir::Type& type) {
      return std::make_shared<Facts>(Facts{Sets(type.size()), room_for(type)});
    });
    Values carry = part(operands, params.constants, params.carries);
    for (std::int64_t trip = 0; trip < params.length; ++trip) {
      // Now and then it looks whether the carry has come to rest, which takes a copy.
      const bool looks = xs.empty() && ys.empty() && std::has_single_bit<std::uint64_t>(trip);
      const Values last = looks ? carry : Values();
      const std::int64_t row = params.reverse ? params.length - 1 - trip : trip;
      Values inputs = followed_by(constants, std::move(carry));
      for (std::size_t i = 0; i < xs.size(); ++i) inputs.push_back(row_of(*xs[i], row, x_types[i]));
      carry = run(body, std::move(inputs));
      for (std::size_t i = 0; i < ys.size(); ++i) {
        set_row(*ys[i], row, y_types[i], *carry[params.carries + i]);
      }
      carry.resize(params.carries);
      if (looks && std::ranges::equal(carry, last, are_equal)) break;
    }
    return joined(carry, ys);
  }

  Values while_loop(const ir::Op& op, const Values& operands) {
    const Body test(op.programs()[0]), body(op.programs()[1]);
    const Values constants = before(operands, op.as<ir::While>().constants);
    Values carry = from(operands, std::ssize(constants));
    while (true) {
      const Value goes_on = run(test, joined(constants, carry))[0];
      if (!goes_on->bytes) return after_any_trips(body, constants, std::move(carry));
      if (goes_on->sets[0] == kZero) return carry;
      carry = run(body, followed_by(constants, std::move(carry)));
    }
  }

  /// A carry whose sets grow gets open ones, each of which then takes in what one trip makes of
  /// them. So a few passes over the body stand for any number of trips.
  Values after_any_trips(const Body& body, const Values& constants, Values carry) {
    Mask is_open(carry.size());
    Values next;
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      next = run(body, joined(constants, carry));
      for (std::size_t i = 0; i < carry.size(); ++i) {
        const bool grows = !is_open[i] && !covers_sets(*carry[i], *next[i]);
        if (!grows && covers_all_but_sets(*carry[i], *next[i])) continue;
        has_changed = true;
        carry[i] = std::make_shared<Facts>(*carry[i]);
        carry[i]->bytes.reset();
        carry[i]->add_origins(*next[i]);
        if (!grows) continue;
        is_open[i] = next[i]->is_from_seeds;
        for (Set& set : carry[i]->sets)
          set = is_open[i] ? sets_.open(set) : sets_.join(set, kFixed);
      }
    }
    for (const std::int64_t i : flagged_positions(is_open)) {
      for (std::size_t k = 0; k < next[i]->sets.size(); ++k) {
        sets_.close(carry[i]->sets[k], next[i]->sets[k]);
      }
    }
    return carry;
  }

  IndexSets sets_;
  OpRules rules_{sets_};
};

void check_count(std::span<const ir::Type> types) {
  std::int64_t count = 0;
  for (const ir::Type& type : types) count += type.size();
  if (count >= std::numeric_limits<std::int32_t>::max()) {
    fail("a matrix of {} rows or columns is too large", count);
  }
}

}  // namespace

ir::Program essentials_of(const ir::Program& program) {
  return ir::eliminate_dead_code(ir::inline_calls(ir::without_effects(program)));
}

Lists find_dependence(const Traced& linear, std::int64_t seed_count) {
  const std::vector<ir::Type> types = linear.program.input_types();
  const std::int64_t first_seed = std::ssize(types) - seed_count;
  check_count(from(types, first_seed));
  check_count(linear.program.output_types());

  Analysis analysis;
  Values inputs = captured_values(linear.captured);
  std::int32_t width = 0;
  for (std::int64_t i = std::ssize(inputs); i < std::ssize(types); ++i) {
    Facts& input = *inputs.emplace_back(filled(types[i], kFixed));
    input.is_from_arguments = true;
    input.is_from_seeds = i >= first_seed;
    if (!input.is_from_seeds) continue;
    for (Set& set : input.sets) set = analysis.sets().only(width++);
  }
  Sets outputs;
  for (const Value& output : analysis.run(Body(linear.program), std::move(inputs))) {
    outputs.append(output->sets);
  }
  return analysis.sets().members(outputs, width);
}

}  // namespace weft::sparse
