#include "weft/lowering/tiling/row_tasks.h"

#include <algorithm>
#include <utility>

#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/label_last.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/tiling/column_tiles.h"
#include "weft/lowering/tiling/components.h"
#include "weft/lowering/tiling/limits.h"

namespace weft::lowering {
namespace {

using detail::each, detail::joined;
using ir::Var;

/// What tasks must know about one of the chain's results.
struct Result {
  ir::Type type;
  /// Where it has the axes of the batch, and the rows.
  Dims batch_axes;
  int row_axis;
  /// Its last op, which folds over the rows if it has none.
  ir::Op op;

  bool has_rows() const { return row_axis >= 0; }
  /// The type for one element of the batch and this many rows.
  ir::Type part(std::int64_t rows) const {
    ir::Type own = type;
    for (const std::int64_t axis : batch_axes) own.shape[axis] = 1;
    if (has_rows()) own.shape[row_axis] = rows;
    return own;
  }
};

std::vector<Result> describe_results(const LabelledProgram& chain, const RowTasks& tasks) {
  const std::vector<const ir::Equation*> producers = ir::Links(chain.program).producer;
  return each(chain.program.outputs(), [&](Var output) {
    Dims batch_axes;
    for (const InputAxis axis : tasks.batch)
      batch_axes.push_back(chain.axis_in(output, chain.label_of(axis)));
    return Result{chain.program.type(output), batch_axes,
                  chain.axis_in(output, chain.label_of(tasks.rows)), producers[output]->op};
  });
}

const ir::PrimitiveWith<ir::Reduce>& reduction_with(const ir::Primitive& combiner) {
  if (&combiner == &ir::kAdd) return ir::kReduceSum;
  return &combiner == &ir::kMax ? ir::kReduceMax : ir::kReduceMin;
}

class TaskWriter {
 public:
  TaskWriter(const ir::Program& chain, const RowTasks& tasks)
      : chain_(chain), tasks_(tasks), results_(describe_results(chain_, tasks)) {
    for (const InputAxis axis : tasks.batch) grid_.push_back(chain_.extent_of(axis));
    grid_.push_back(tasks.chunks);
  }

  Symbols write(const Symbols& leaves) const {
    ir::Rewriter* rewriter = leaves[0].rewriter;
    const std::int64_t count = ir::product(grid_);
    const Symbols first_state = start_task(rewriter);
    const BlockProgram block = in_column_tiles(block_program(first_state));
    const Symbols stacks = each(first_state, [&](Symbol own) {
      return unwritten(rewriter, {own.type().dtype, ir::inserted(own.type().shape, 0, count)});
    });
    Symbols results =
        counted_loop(count, leaves, stacks, [&](const Symbols& inputs, Symbols all, Symbol task) {
          const Symbols own = write_task(block, joined(inputs, position_of(task)));
          for (std::size_t i = 0; i < all.size(); ++i) {
            const Symbol row = own[i].reshape(ir::inserted(own[i].type().shape, 0, 1));
            all[i].var = task.rewriter->write_block(all[i].var, row.var, 0, task.var);
          }
          return all;
        });
    for (std::size_t i = 0; i < results.size(); ++i) results[i] = unstack(results_[i], results[i]);
    return with_rest(std::move(results), leaves);
  }

 private:
  std::int64_t rows_in_task() const { return tasks_.blocks_in_chunk * kBlockRows; }

  /// A task's own rows and totals, before its first block.
  Symbols start_task(ir::Rewriter* rewriter) const {
    return each(results_, [&](const Result& result) {
      const ir::Type type = result.part(rows_in_task());
      return result.has_rows() ? unwritten(rewriter, type)
                               : start_total(rewriter, result.op, type, tasks_.blocks_in_chunk);
    });
  }

  /// The task's element of each axis of the batch, and then its first row.
  Symbols position_of(Symbol task) const {
    const Dims strides = ir::strides_of(grid_);
    Symbols position;
    for (int i = 0; i < grid_.size(); ++i) {
      position.push_back(
          (task / static_cast<double>(strides[i])).apply(ir::kRem, static_cast<double>(grid_[i])));
    }
    position.back() = position.back() * static_cast<double>(rows_in_task());
    return position;
  }

  /// From the leaves, a position and a task's state to the block's rows and the next totals.
  ir::Program block_program(const Symbols& state) const {
    ir::Program part =
        ir::with_label_last(chain_.program, chain_.labels, chain_.label_of(tasks_.rows));
    for (const InputAxis axis : tasks_.batch) part = LabelledProgram(part).part(axis, 1);
    part = by_components(LabelledProgram(part).part(tasks_.rows, kBlockRows));

    const std::int64_t operands = std::ssize(part.inputs());
    const auto types =
        joined(part.input_types(), each(state, [](Symbol own) { return own.type(); }));
    return ir::eliminate_dead_code(ir::simplify(program_of(types, [&](const Symbols& inputs) {
      Symbols outputs = call(part, detail::before(inputs, operands));
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (!results_[i].has_rows())
          outputs[i] = accumulate(results_[i].op, inputs[operands + i], outputs[i]);
      }
      return outputs;
    })));
  }

  /// A scatter goes straight into the total, in place of its own zeros.
  static Symbol accumulate(const ir::Op& fold, Symbol total, Symbol part) {
    if (!fold.is(ir::kScatterAdd)) return add_to_total(fold, total, part);
    const ir::Equation scatter = *part.rewriter->producer(part.var);
    return {part.rewriter, part.rewriter->add(scatter.op, joined(ir::Vars{total.var},
                                                                 detail::from(scatter.inputs, 1)))};
  }

  /// Gives the next state, and whether it is right. `operands` end in the task's first row.
  Symbols write_block(const BlockProgram& block, Symbols operands, const Symbols& state,
                      Symbol number, Symbol may_skip) const {
    const Symbol row = number * static_cast<double>(kBlockRows);
    operands.back() = operands.back() + row;
    Symbols next = call(block.program, joined(operands, state, Symbols{may_skip}));
    for (std::size_t i = 0; i < state.size(); ++i) {
      if (!results_[i].has_rows()) continue;
      next[i].var =
          row.rewriter->write_block(state[i].var, next[i].var, results_[i].row_axis, row.var);
    }
    return next;
  }

  Symbols write_task(const BlockProgram& block, const Symbols& operands) const {
    ir::Rewriter* rewriter = operands[0].rewriter;
    const Symbol yes{rewriter, rewriter->constant(ir::Scalar::of(true))};
    if (!block.can_skip) {
      return counted_loop(tasks_.blocks_in_chunk, operands, start_task(rewriter),
                          [&](const Symbols& given, const Symbols& state, Symbol number) {
                            const Symbol unused = number.apply(ir::kEqual, 0);
                            return detail::before(write_block(block, given, state, number, unused),
                                                  std::ssize(state));
                          });
    }
    // The state is followed by whether it is still to be done, and whether this is the first try.
    const auto is_undone = [](const Symbols&, const Symbols& state) {
      return Symbols{state.rbegin()[1]};
    };
    const auto attempt = [&](const Symbols& given, const Symbols& state) {
      Symbols next = try_blocks(block, given, state.back());
      next.back() = next.back().apply(ir::kNot);
      return joined(next, Symbols{state.back().constant(0)});
    };
    const Symbols room =
        each(start_task(rewriter), [&](Symbol own) { return unwritten(rewriter, own.type()); });
    return repeat_while(is_undone, operands, joined(room, Symbols{yes, yes}), attempt);
  }

  /// Gives the task's results and whether they are right, and stops at a block that is not. The
  /// task then starts again with all its tiles, as for a row that is wholly masked.
  Symbols try_blocks(const BlockProgram& block, const Symbols& operands, Symbol may_skip) const {
    const std::int64_t count = std::ssize(results_);
    const auto goes_on = [&](const Symbols&, const Symbols& state) {
      return Symbols{state[count].apply(
          ir::kAnd, state.back().apply(ir::kLess, static_cast<double>(tasks_.blocks_in_chunk)))};
    };
    const auto next_block = [&](const Symbols& given, const Symbols& state) {
      const Symbols next = write_block(block, detail::before(given, std::ssize(operands)),
                                       detail::before(state, count), state.back(), given.back());
      return joined(next, Symbols{state.back() + 1});
    };
    const Symbols first =
        joined(start_task(may_skip.rewriter),
               Symbols{may_skip.constant(1), index_constant(may_skip.rewriter, 0)});
    return detail::before(
        repeat_while(goes_on, joined(operands, Symbols{may_skip}), first, next_block), count + 1);
  }

  /// Turns [tasks, a task's result...] into the result for all the rows that have tasks.
  Symbol unstack(const Result& result, Symbol stack) const {
    const int batch_rank = result.batch_axes.size();
    const Dims own_axes = ir::drop(Dims::range(0, result.type.rank()), result.batch_axes);
    Symbol all =
        stack.reshape(ir::join(grid_, ir::pick(result.part(rows_in_task()).shape, own_axes)));
    if (!result.has_rows()) all = all.apply(reduction_with(combiner_of(result.op))({{batch_rank}}));
    const int first_own = batch_rank + (result.has_rows() ? 1 : 0);
    Dims order;
    for (int axis = 0; axis < result.type.rank(); ++axis) {
      if (axis == result.row_axis) order.push_back(batch_rank);
      const int in_batch = ir::position(result.batch_axes, axis);
      order.push_back(in_batch >= 0 ? in_batch : first_own + ir::position(own_axes, axis));
    }
    Shape shape = result.type.shape;
    if (result.has_rows()) shape[result.row_axis] = tasks_.chunks * rows_in_task();
    if (!std::ranges::is_sorted(long_axes(all.type().shape, order)))
      all = all.apply(ir::kTranspose({order}));
    return all.reshape(shape);
  }

  Symbols with_rest(Symbols results, const Symbols& leaves) const {
    const std::int64_t done = tasks_.chunks * rows_in_task(),
                       left = chain_.extent_of(tasks_.rows) - done;
    if (left == 0) return results;
    const Symbols rest = call(chain_.part(tasks_.rows, left),
                              joined(leaves, Symbols{index_constant(leaves[0].rewriter, done)}));
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i] = results_[i].has_rows()
                       ? results[i].apply(ir::kConcatenate({results_[i].row_axis}), rest[i])
                       : add_to_total(results_[i].op, results[i], rest[i]);
    }
    return results;
  }

  LabelledProgram chain_;
  const RowTasks& tasks_;
  std::vector<Result> results_;
  /// The extents of the batch, and then the chunks.
  Shape grid_;
};

}  // namespace

ir::Program in_row_tasks(const ir::Program& chain, const RowTasks& tasks) {
  return program_of(chain.input_types(),
                    [&](const Symbols& leaves) { return TaskWriter(chain, tasks).write(leaves); });
}

}  // namespace weft::lowering
