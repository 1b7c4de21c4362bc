#include "weft/lowering/passes/complex/split_complex.h"

#include <algorithm>
#include <optional>

#include "weft/base/lists.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/unwritten.h"
#include "weft/lowering/passes/complex/functions.h"
#include "weft/lowering/passes/complex/on_pairs.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using Vars = std::span<const ir::Var>;

bool has_complex_values(const ir::Program& program) {
  for (ir::Var var = 0; var < program.var_count(); ++var) {
    if (is_complex(program.type(var).dtype)) return true;
  }
  return std::ranges::any_of(program.equations(), [](const ir::Equation& equation) {
    return std::ranges::any_of(equation.op.programs(), has_complex_values);
  });
}

/// Whether it never mixes real parts with imaginary ones.
bool keeps_parts_apart(const ir::Op& op) {
  const ir::Primitive* combiner = op.primitive()->combiner;
  switch (op.family()) {
    case ir::Family::kShape:
      return true;
    case ir::Family::kReduce:
    case ir::Family::kIndex:
      return combiner != &ir::kMul;
    default:
      return op.is(ir::kNeg) || op.is(ir::kAdd) || op.is(ir::kSub) || op.is(ir::kSelect) ||
             op.is(ir::kStopGradient) || op.is(ir::kReshard);
  }
}

// Products of many factors, in a number of steps that grows with the logarithm of theirs.

/// The product along an axis, which keeps the extent 1.
Parts product_by_halves(Parts z, int axis) {
  const std::int64_t extent = z.shape()[axis], half = extent / 2;
  if (extent == 1) return z;
  const Parts product = product_by_halves(z.slice(axis, 0, half) * z.slice(axis, half, half), axis);
  return extent % 2 == 0 ? product : product * z.slice(axis, extent - 1, 1);
}

/// Each step doubles the number of factors behind an element.
Parts running_product(Parts z, const ir::Cumulative& params) {
  const auto axis = static_cast<int>(params.axis);
  const std::int64_t extent = z.shape()[axis];
  for (std::int64_t done = 1; done < extent; done *= 2) {
    const Parts longer = z.slice(axis, 0, extent - done) * z.slice(axis, done, extent - done);
    z = params.reverse ? longer.followed_by(z.slice(axis, extent - done, done), axis)
                       : z.slice(axis, 0, done).followed_by(longer, axis);
  }
  return z;
}

/// Each rounding carries through to the end, so many factors are multiplied in f64.
Parts product_of_many(const ir::Op& op, Parts z, const ir::Type& result) {
  const Dims axes =
      op.is(ir::kCumProd) ? Dims{op.as<ir::Cumulative>().axis} : op.as<ir::Reduce>().axes;
  if (ir::product(ir::pick(z.shape(), axes)) > kMaxPlainTerms / 2) z = z.convert(f64);
  if (op.is(ir::kCumProd)) {
    z = running_product(z, op.as<ir::Cumulative>());
  } else {
    for (const std::int64_t axis : axes) z = product_by_halves(z, static_cast<int>(axis));
  }
  return z.reshape(result.shape).convert(real_dtype(result.dtype));
}

Parts dot(const ir::Op& op, Parts a, Parts b) {
  const Parts alike = a.apply(op, b), crossed = a.apply(op, b.swapped());
  return {alike.re - alike.im, crossed.re + crossed.im};
}

class Splitter {
 public:
  explicit Splitter(const ir::Program& program) : program_(program), values_(program.var_count()) {}

  /// For a whole program, whose inputs and outputs keep their bytes.
  ir::Program with_pairs_at_borders() && {
    assign_pairs(program_.inputs(),
                 rewriter_.add_inputs(detail::each(program_.input_types(), type_of_pairs)));
    add_equations();
    return std::move(rewriter_).finish(as_pairs(program_.outputs()));
  }

  /// For a nested one.
  ir::Program with_parts_at_borders() && {
    ir::Vars inputs;
    for (const auto& [dtype, shape] : program_.input_types()) {
      for (int part = 0; part < (is_complex(dtype) ? 2 : 1); ++part) {
        inputs.push_back(rewriter_.add_input({real_dtype(dtype), shape}));
      }
    }
    assign_parts(program_.inputs(), inputs);
    add_equations();
    return std::move(rewriter_).finish(as_parts(program_.outputs()));
  }

 private:
  /// What a variable has become. A real one is both `re` and `im`.
  struct Value {
    ir::Var re, im;
    /// The two interleaved, if they came that way.
    std::optional<ir::Var> pairs = {};
  };

  bool has_parts(ir::Var old) const { return is_complex(program_.type(old).dtype); }
  Parts parts(ir::Var old) {
    return {{&rewriter_, values_[old].re}, {&rewriter_, values_[old].im}};
  }

  ir::Vars as_parts(Vars old) const {
    ir::Vars all;
    for (const ir::Var var : old) {
      all.push_back(values_[var].re);
      if (has_parts(var)) all.push_back(values_[var].im);
    }
    return all;
  }

  void assign_parts(Vars old, const ir::Vars& all) {
    auto next = all.begin();
    for (const ir::Var var : old) {
      values_[var] = {next[0], next[has_parts(var) ? 1 : 0]};
      next += has_parts(var) ? 2 : 1;
    }
  }

  ir::Vars as_pairs(Vars old) {
    return detail::each(old, [&](ir::Var var) {
      if (!has_parts(var)) return values_[var].re;
      return values_[var].pairs ? *values_[var].pairs : interleaved(parts(var)).var;
    });
  }

  void assign_pairs(Vars old, const ir::Vars& all) {
    for (std::size_t i = 0; i < old.size(); ++i) {
      const Symbol value{&rewriter_, all[i]};
      const Parts z = has_parts(old[i]) ? deinterleaved(value) : Parts{value, value};
      values_[old[i]] = {z.re.var, z.im.var, all[i]};
    }
  }

  void add_equations() {
    for (const ir::Equation& equation : program_.equations()) {
      const detail::SiteScope site(detail::site_of(equation));
      rewriter_.set_location(equation.location);
      add(equation);
    }
  }

  void add(const ir::Equation& equation) {
    const auto& [op, inputs, outputs, location] = equation;
    const auto is_complex_var = [&](ir::Var var) { return has_parts(var); };
    const bool gives_complex = std::ranges::any_of(outputs, is_complex_var);
    if (op.family() == ir::Family::kControl ||
        (!gives_complex && std::ranges::none_of(inputs, is_complex_var))) {
      assign_parts(outputs, rewriter_.add_all(on_parts(op, inputs), as_parts(inputs)));
    } else if (op.family() == ir::Family::kCollective) {
      assign_pairs(outputs, rewriter_.add_all(op, as_pairs(inputs)));
    } else if (op.family() == ir::Family::kHost || op.is(ir::kScatterMul)) {
      assign_pairs(outputs,
                   rewriter_.add_all(on_pairs(op, program_.types(inputs)), as_pairs(inputs)));
    } else if (gives_complex) {
      const ir::Type& type = program_.type(outputs[0]);
      const Parts z = complex_result(op, inputs, type).each([&](Symbol part) {
        return part.type().shape == type.shape ? part : part.apply(ir::kBroadcast({type.shape}));
      });
      values_[outputs[0]] = {z.re.var, z.im.var};
    } else {
      assign_parts(outputs, {real_result(op, inputs).var});
    }
  }

  /// The op for `as_parts` of these operands.
  ir::Op on_parts(const ir::Op& op, Vars inputs) const {
    const ir::Op split = ir::map_programs(
        op, [](const ir::Program& nested) { return Splitter(nested).with_parts_at_borders(); });
    const auto count = [&](std::int64_t first, std::int64_t length) {
      return std::ssize(as_parts(inputs.subspan(first, length)));
    };
    if (op.is(ir::kWhile)) {
      const auto [constants, max_steps] = op.as<ir::While>();
      return split.with(ir::While{count(0, constants), max_steps});
    }
    if (!op.is(ir::kScan)) return split;
    const auto [constants, carries, length, reverse] = op.as<ir::Scan>();
    return split.with(ir::Scan{count(0, constants), count(constants, carries), length, reverse});
  }

  Parts constant(ir::Scalar value) {
    return {{&rewriter_, rewriter_.constant(value.real())},
            {&rewriter_, rewriter_.constant(value.imag())}};
  }

  /// The two parts, which may have yet to be broadcast.
  Parts complex_result(const ir::Op& op, Vars inputs, const ir::Type& type) {
    const DType part = real_dtype(type.dtype);
    const std::vector<Parts> z = detail::each(inputs, [&](ir::Var var) { return parts(var); });
    if (type.size() == 0) return constant({type.dtype});
    if (op.is(ir::kConstant)) return constant(op.as<ir::Constant>().value);
    if (op.is(ir::kUnwritten)) return part_by_part(ir::kUnwritten({part}), {});
    if (op.is(ir::kIota)) {
      const ir::Op iota = ir::kIota({part, type.shape, op.as<ir::Iota>().axis});
      return {{&rewriter_, rewriter_.add(iota, {})}, constant({type.dtype}).im};
    }
    if (op.is(ir::kToComplex)) return {z[0].re, z[1].re};
    if (op.is(ir::kConvert)) {
      const Parts converted = z[0].convert(part);
      return has_parts(inputs[0]) ? converted : Parts{converted.re, constant({type.dtype}).im};
    }
    if (keeps_parts_apart(op)) return part_by_part(op, inputs);
    if (op.is(ir::kDot)) return dot(op, z[0], z[1]);
    if (op.family() == ir::Family::kElementwise) return complex_function(op.primitive(), z);
    return program_.type(inputs[0]).size() == 0 ? constant(ir::identity_of(ir::kMul, type.dtype))
                                                : product_of_many(op, z[0], type);
  }

  /// Real operands, such as indices, serve both parts.
  Parts part_by_part(const ir::Op& op, Vars inputs) {
    const auto add_for = [&](ir::Var Value::* part) {
      const ir::Vars operands =
          detail::each(inputs, [&](ir::Var var) { return values_[var].*part; });
      return Symbol{&rewriter_, rewriter_.add(op, operands)};
    };
    return {add_for(&Value::re), add_for(&Value::im)};
  }

  Symbol real_result(const ir::Op& op, Vars inputs) {
    if (op.is(ir::kReal)) return parts(inputs[0]).re;
    if (op.is(ir::kImag)) return parts(inputs[0]).im;
    // What is left compares, or converts to bool.
    const Parts truths = part_by_part(op, inputs);
    return truths.re.apply(op.is(ir::kEqual) ? ir::kAnd : ir::kOr, truths.im);
  }

  const ir::Program& program_;
  ir::Rewriter rewriter_;
  /// By old variable.
  std::vector<Value> values_;
};

}  // namespace

ir::Program split_complex(const ir::Program& program) {
  if (!has_complex_values(program)) return program;
  return ir::eliminate_dead_code(ir::simplify(Splitter(program).with_pairs_at_borders()));
}

}  // namespace weft::lowering
