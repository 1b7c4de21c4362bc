#include "weft/lowering/passes/row_blocks.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/ir/unwritten.h"

namespace weft::lowering {
namespace {

using detail::joined, detail::picked;
using ir::Rewriter, ir::Var, ir::Vars;

Var add_views(Rewriter& rewriter, const Views& views, Var source) {
  Vars inputs = views.source ? Vars{source} : Vars{};
  for (const ir::Op& op : views.ops) inputs = {rewriter.add(op, inputs)};
  return inputs[0];
}

/// Whether each use of the input, of which there may be none, is as the array of such an op.
template <class Accepts>
bool is_only_indexed(const ir::Program& program, Var input, const Accepts& accepts) {
  return std::ranges::count(program.outputs(), input) == 0 &&
         std::ranges::all_of(program.equations(), [&](const ir::Equation& equation) {
           const auto uses = std::ranges::count(equation.inputs, input);
           return uses == 0 || (uses == 1 && equation.inputs[0] == input && accepts(equation));
         });
}

class BlockBuilder {
 public:
  BlockBuilder(const LoopOverRows& loop, std::span<const ir::Type> sources)
      : loop_(loop),
        sources_(sources),
        part_(ir::cut_control(loop.op, loop.labels, loop.cut)),
        constants_(std::ssize(loop.operands) - std::ssize(loop.layouts)) {
    for (std::int64_t i = 0; i < std::ssize(loop.operands); ++i) {
      stays_whole_.push_back(row_axis(i) >= 0 && (i < constants_ ? is_xs(i) : is_ys(i)));
      if (i >= constants_ && loop.comes_from_blocks(i - constants_)) results_.push_back(i);
    }
  }

  ir::Program build() const {
    Rewriter outer = new_rewriter();
    Vars operands = add_inputs(outer, sources_);
    for (const ir::Type& type : stored_types()) operands.push_back(outer.unwritten(type));
    operands.push_back(outer.constant(ir::Scalar::of<std::int64_t>(0)));
    const ir::Op blocks = ir::kScan({std::ssize(sources_), std::ssize(results_) + 1,
                                     ir::ceil_div(loop_.cut.units, loop_.cut.count)});
    Vars results = outer.add_all(blocks.with_programs({block_body()}), operands);
    results.pop_back();
    for (std::size_t k = 0; k < results.size(); ++k) {
      results[k] = is_sum(results_[k])
                       ? outer.add(ir::kReduceSum({{0}}), {results[k]})
                       : outer.transpose(results[k], ir::inverse_permutation(layout(results_[k])));
    }
    return std::move(outer).finish(results);
  }

 private:
  // What each operand is. In the part's programs, operand i is input i + 1.

  int row_axis(std::int64_t i) const { return loop_.cut.axis_in(loop_.labels.operands[i]); }
  bool is_sum(std::int64_t i) const { return i >= constants_ && loop_.is_sum[i - constants_]; }
  const Dims& layout(std::int64_t i) const { return loop_.layouts[i - constants_]; }

  /// A constant of which each trip reads a little.
  bool is_xs(std::int64_t i) const {
    return std::ranges::all_of(part_.programs(), [&](const ir::Program& program) {
      return is_only_indexed(program, program.inputs()[i + 1],
                             [](const ir::Equation& user) { return user.op.is(ir::kGather); });
    });
  }

  /// A carry that starts with nothing in it, and of which each trip of a scan writes one row.
  bool is_ys(std::int64_t i) const {
    const Views& start = loop_.operands[i];
    if (!part_.is(ir::kScan) || start.source || !start.ops[0].is(ir::kUnwritten)) return false;
    const ir::Program& body = part_.programs()[0];
    const Var next = body.outputs()[i - constants_];
    const auto writes_row = [&](const ir::Equation& user) {
      return user.op.is(ir::kScatterSet) && user.outputs[0] == next &&
             user.op.as<ir::Windows>().clamp && user.op.as<ir::Windows>().axes == Dims{0} &&
             body.type(user.inputs[2]).rank() == 0 &&
             body.type(next).shape[0] == part_.as<ir::Scan>().length;
    };
    const auto reads = [&](Var var) {
      return std::ranges::count(body.outputs(), var) +
             std::ranges::count_if(body.equations(), [&](const ir::Equation& equation) {
               return std::ranges::count(equation.inputs, var) > 0;
             });
    };
    const Var before = body.inputs()[i + 1];
    return reads(before) == 1 && reads(next) == 1 && is_only_indexed(body, before, writes_row);
  }

  std::vector<ir::Type> stored_types() const {
    return detail::each(results_, [&](std::int64_t i) {
      const ir::Program& body = loop_.op.programs().back();
      const auto& [dtype, shape] = body.type(body.inputs()[i]);
      return ir::Type{
          dtype, is_sum(i) ? ir::inserted(shape, 0, loop_.cut.units) : ir::pick(shape, layout(i))};
    });
  }

  // The programs.

  static Rewriter new_rewriter() {
    Rewriter rewriter;
    rewriter.set_location(detail::current_site().location);
    return rewriter;
  }

  static Vars add_inputs(Rewriter& rewriter, std::span<const ir::Type> types) {
    return detail::each(types, [&](const ir::Type& type) { return rewriter.add_input(type); });
  }

  /// From the sources, the results and the counter to the next results and counter.
  ir::Program block_body() const {
    Rewriter body = new_rewriter();
    const Vars sources = add_inputs(body, sources_);
    Vars results = add_inputs(body, stored_types());
    const Var row = body.add_input({i64, {}});

    Vars operands;
    auto next_source = sources.begin();
    for (std::int64_t i = 0; i < std::ssize(loop_.operands); ++i) {
      // The counter holds the place of a source that there is not.
      const Var source = loop_.operands[i].source ? *next_source++ : row;
      operands.push_back(stays_whole_[i] ? source : read_block(body, i, source, row));
    }
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (stays_whole_[results_[k]]) operands[results_[k]] = results[k];
    }
    const auto types = detail::each(operands, [&](Var var) { return body.type(var); });
    const auto on_whole = [&](const ir::Program& part) { return on_whole_arrays(part, types); };
    const Vars ends = body.add_all(ir::map_programs(part_, on_whole), joined(Vars{row}, operands));

    for (std::size_t k = 0; k < results.size(); ++k) {
      const std::int64_t i = results_[k];
      const Var end = ends[i - constants_];
      results[k] = stays_whole_[i] ? end : write_block(body, i, {results[k], end}, {}, row);
    }
    results.push_back(body.add(ir::kAdd, {row, body.constant(ir::Scalar::of(loop_.cut.count))}));
    return std::move(body).finish(results);
  }

  /// One of the part's programs, reading its xs from whole arrays and writing its ys into them.
  ir::Program on_whole_arrays(const ir::Program& part, std::span<const ir::Type> operands) const {
    Rewriter body = new_rewriter();
    const Var row = body.add_input({i64, {}});
    const Vars inputs = add_inputs(body, operands);
    Vars names(part.var_count());
    std::vector<std::optional<std::int64_t>> whole_operand(part.var_count());
    // The last block moves back, as the windows at `row` do.
    const Var last = body.constant(ir::Scalar::of(loop_.cut.units - loop_.cut.count));
    const Var first = names[part.inputs()[0]] = body.add(ir::kMin, {row, last});
    for (std::int64_t i = 0; i < std::ssize(inputs); ++i) {
      const Var input = part.inputs()[i + 1];
      const bool is_xs = stays_whole_[i] && i < constants_;
      names[input] = is_xs ? add_views(body, loop_.operands[i], inputs[i]) : inputs[i];
      if (stays_whole_[i]) whole_operand[input] = i;
    }
    for (const auto& [op, uses, outputs, location] : part.equations()) {
      body.set_location(location);
      const Vars given = picked(names, uses);
      const std::optional<std::int64_t> i = uses.empty() ? std::nullopt : whole_operand[uses[0]];
      const Vars results = !i ? body.add_all(op, given)
                           : op.is(ir::kGather)
                               ? Vars{read_xs(body, *i, op.as<ir::Windows>(), given, first)}
                               : Vars{write_block(body, *i, given, {0}, row)};
      for (std::size_t k = 0; k < results.size(); ++k) names[outputs[k]] = results[k];
    }
    return std::move(body).finish(picked(names, part.outputs()));
  }

  // Reading and writing a block of operand i.

  Var read_block(Rewriter& body, std::int64_t i, Var source, Var row) const {
    const Var whole = add_views(body, loop_.operands[i], source);
    if (is_sum(i)) {
      const Var is_first = body.add(ir::kEqual, {row, body.constant({i64, 0})});
      const Var nothing = body.constant(ir::neutral_update(ir::kAdd, body.type(whole).dtype));
      return body.add(ir::kSelect, {is_first, whole, nothing});
    }
    if (row_axis(i) < 0) return whole;
    const Shape block = loop_.cut.part_of(body.type(whole).shape, loop_.labels.operands[i]);
    return body.add(ir::kGather({.axes = {row_axis(i)}, .window = block, .clamp = true}),
                    {whole, row});
  }

  Var read_xs(Rewriter& body, std::int64_t i, ir::Windows windows, Vars operands, Var first) const {
    if (const int nth = ir::position(windows.axes, row_axis(i)); nth >= 0) {
      Var& index = operands[1 + nth];
      index = body.add(ir::kAdd, {body.convert(index, i64), first});
    } else {
      windows.axes.push_back(row_axis(i));
      operands.push_back(first);
    }
    return body.add(ir::kGather(windows), operands);
  }

  /// `operands` are the stored result, the block, and its positions along `axes`.
  Var write_block(Rewriter& body, std::int64_t i, Vars operands, Dims axes, Var row) const {
    if (is_sum(i)) {
      const Var share = body.reshape(operands[1], ir::inserted(body.type(operands[1]).shape, 0, 1));
      return body.write_block(operands[0], share, 0, row);
    }
    axes.push_back(row_axis(i));
    operands.push_back(row);
    operands[1] = body.transpose(operands[1], layout(i));
    return body.add(ir::kScatterSet({.axes = ir::pick(ir::inverse_permutation(layout(i)), axes),
                                     .window = body.type(operands[1]).shape,
                                     .clamp = true}),
                    operands);
  }

  const LoopOverRows& loop_;
  std::span<const ir::Type> sources_;
  /// The loop for one block.
  ir::Op part_;
  std::int64_t constants_;
  /// By operand: whether it is xs or ys, which are too long to be copied into a block.
  detail::Mask stays_whole_;
  /// The operands that are carries and come from blocks.
  std::vector<std::int64_t> results_;
};

}  // namespace

ir::Program in_row_blocks(const LoopOverRows& loop, std::span<const ir::Type> sources) {
  return BlockBuilder(loop, sources).build();
}

}  // namespace weft::lowering
