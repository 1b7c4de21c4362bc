// A schedule says how a kernel's loops run. It changes the speed and never the answer, beyond the
// order of sums. A heuristic for the target picks one, and the target's emitter follows it.
//
// It lists the loops of the generated code from the outermost, so the order of the calls below is
// the order of the loops. This transposes a matrix in tiles of 16 by 16:
//
//   schedule.thread(row, 32).split(row, 16).vectorise(column, 16).stage(tile).serial(row);
//
// rules.h says which schedules are legal.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/schedule/prefetch.h"
#include "weft/lowering/schedule/product.h"
#include "weft/lowering/schedule/stage.h"
#include "weft/lowering/target.h"

namespace weft::lowering {

/// One loop of the generated code. A loop of the kernel may be spread over several.
struct Level {
  enum class Kind : std::uint8_t {
    /// Cuts the loop into `size` parts, which threads take. These levels come first.
    kThread,
    /// Goes through the loop in blocks of `size` trips. A later level goes through each block.
    kSplit,
    /// One trip after the other.
    kSerial,
    /// `size` neighbouring trips at once, as the lanes of vectors.
    kVector,
    /// `size` trips side by side, each with a copy of the code. They share what they have in
    /// common.
    kUnrolled,
    /// The threads of a team take turns at the trips.
    kTeam,
  };

  Kind kind;
  LoopId loop;
  std::int64_t size = 1;
};

/// The threads that work on one row together. Both numbers are powers of two.
struct TeamShape {
  int size = 1;
  /// How many threads apart the members are, at most a warp. Along a row they are neighbours. Down
  /// a column they are further apart, so that neighbouring threads take neighbouring columns.
  int stride = 1;
};

struct Schedule {
  std::vector<Level> levels;
  std::vector<Stage> stages;
  std::vector<Prefetch> prefetches;
  /// For a kernel around a matrix product, these take the place of the levels and stages.
  std::optional<ProductTiles> product;

  /// By loop: its lanes where a fold or a team runs it, and no level has made vectors already.
  std::vector<int> lanes;
  /// The lanes of one register. A longer vector takes several.
  int register_lanes = 1;

  TeamShape team;
  /// The folds that a team does together, each after those that it uses. A thread does others
  /// alone.
  std::vector<NodeId> team_folds;

  /// An accumulating root is folded in this many chunks, which a second kernel combines. Shapes
  /// alone decide it, so that results do not depend on the number of threads.
  std::int64_t chunks = 1;
  /// If set, threads share out the values of this index node, which is a scatter's target row. Each
  /// goes through all the updates in order, and does those whose row is one of its own.
  std::optional<NodeId> owned_index;
  /// If not, one thread takes all the parts.
  bool is_parallel = false;
  /// About how many instructions the kernel executes.
  double work = 0;

  Schedule& thread(LoopId loop, std::int64_t parts) {
    return add({Level::Kind::kThread, loop, parts});
  }
  Schedule& split(LoopId loop, std::int64_t block) {
    return add({Level::Kind::kSplit, loop, block});
  }
  Schedule& serial(LoopId loop) { return add({Level::Kind::kSerial, loop}); }
  Schedule& vectorise(LoopId loop, int width) { return add({Level::Kind::kVector, loop, width}); }
  Schedule& unroll(LoopId loop, int copies) { return add({Level::Kind::kUnrolled, loop, copies}); }
  Schedule& share_in_team(LoopId loop) { return add({Level::Kind::kTeam, loop}); }
  /// The stage lives inside the levels so far.
  Schedule& stage(Stage stage);

  /// The first level of a kind, for any loop or for the given one, or null.
  const Level* find(Level::Kind kind, LoopId loop = kNoLoop) const;
  std::vector<LoopId> loops_of(Level::Kind kind) const;
  LoopId vector_loop() const;
  /// The loops that have a counter once the first `depth` levels have started.
  LoopSet bound_at(int depth) const;
  /// The least depth at which these loops of the nest all have one.
  int depth_of(LoopSet loops) const;

  /// The combinations of one part from each level of threads.
  std::int64_t parts() const;
  /// What a CPU's threads share out: the parts, the chunks or the owned rows.
  std::int64_t tasks(const Kernel& kernel) const;
  /// The longest vector of at most `width` lanes for `count` elements. LLVM handles any length
  /// within one register well, and beyond that only powers of two.
  int vector_length(std::int64_t width, std::int64_t count) const;

 private:
  Schedule& add(Level level);
};

/// A line for each level and stage, indented as the loops nest.
std::vector<std::string> describe(const Kernel& kernel, const Schedule& schedule);

using Scheduler = std::function<Schedule(const Kernel&, const Target&)>;
/// The heuristic.
Schedule choose_schedule(const Kernel& kernel, const Target& target);
/// Plain loops, with the ordered ones innermost.
Schedule serial_schedule(const Kernel& kernel);

}  // namespace weft::lowering
