// Shares a chain's rows out among tasks, each of which goes through a few blocks of them:
//
//   for (task...) {                                      threads take these
//     for (block of the task's rows...) {
//       own_rows[block] = ...                            a result that has rows
//       own_total += ...                                 one that is folded over them
//     }
//     rows[task] = own_rows;  totals[task] = own_total;
//   }
//   total = sum(totals)
//
// Shapes alone decide the tasks, so the number of threads does not change the bits of a sum.
#pragma once

#include <optional>
#include <vector>

#include "weft/lowering/tiling/parts.h"

namespace weft::lowering {

struct RowTasks {
  InputAxis rows;
  /// Axes that pass through to every result, as heads do. A task has one element of each.
  std::vector<InputAxis> batch;
  /// The tasks that share the rows for one element of the batch, and the blocks in each. The few
  /// rows that they leave over are not tiled.
  std::int64_t chunks, blocks_in_chunk;
};

/// Nothing if no axis can serve as the rows.
std::optional<RowTasks> plan_row_tasks(const ir::Program& chain);

/// The same function as the chain.
ir::Program in_row_tasks(const ir::Program& chain, const RowTasks& tasks);

}  // namespace weft::lowering
