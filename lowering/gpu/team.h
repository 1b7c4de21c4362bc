// Folding on a GPU by a team of the threads of a block, which use warp shuffles and shared memory.
#pragma once

#include "weft/ir/op.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule/schedule.h"

namespace weft::lowering {

Value fold_lanes(const ir::Primitive& combiner, Value vector);

class Team {
 public:
  /// `thread` is the index in a block of `threads`, which is a multiple of the warp's size.
  Team(TeamShape shape, Value thread, int threads)
      : shape_(shape), thread_(thread), threads_(threads) {}

  /// This thread's number in its team, and the team's in its block.
  Value member() const;
  Value number() const;

  struct Folds {
    /// Over the members up to and including this one, and over all. All get the same total.
    Value prefix, total;
  };
  /// Folds a scalar from each member. Every thread of the block must come here.
  Folds fold(const ir::Primitive& combiner, Value own);

 private:
  Folds fold_warps(const ir::Primitive& combiner, Folds of_warp);

  TeamShape shape_;
  Value thread_;
  int threads_;
};

}  // namespace weft::lowering
