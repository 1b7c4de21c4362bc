// A program after fusion, as plain data: steps that read and write buffers, and where those lie.
//
// A CPU compiles a plan into a function, and a GPU's host walks through it and queues each step.
// `weft-opt --emit loops` prints it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "weft/ir/program.h"
#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/plan/reuse.h"
#include "weft/lowering/schedule/schedule.h"
#include "weft/runtime/calls.h"

namespace weft::lowering {

/// The variables of the program keep their numbers as buffers. Most never need one.
using BufferId = ir::Var;

struct Plan;
namespace unrolled {
struct Kernel;
}  // namespace unrolled

/// Runs a kernel.
struct Launch {
  Kernel kernel;
  Schedule schedule = {};

  /// Bytes that are equal for launches that have the same code.
  std::string fingerprint() const;
};

/// Copies `reads[0]` to `writes[0]`, unless they turn out to be the same memory.
struct Copy {};

/// An `argsort` by kernels of its own. It writes their scratch buffers after its result.
struct Sort {};

/// Runs an unrolled kernel. If that has a scratch buffer, it writes it after its results.
struct Unrolled {
  std::shared_ptr<const unrolled::Kernel> kernel;
};

/// What loops and branches share.
struct Control {
  enum class Runner : std::uint8_t {
    /// It is part of the code around it: a CPU's compiled function, or a kernel.
    kInline,
    /// The host walks through it, as walker.h does.
    kWalker,
    /// One thread of a GPU's kernel runs it.
    kOneThread,
    /// A block of a GPU's threads runs it, with barriers between the steps.
    kOneBlock,
    /// It is a kernel whose threads each take some trips of a counted loop. See `Loop::stride`.
    kThreads,
  };

  std::vector<Plan> bodies;
  Runner runner = Runner::kInline;
  /// Where the bodies' arena starts in the enclosing one.
  std::int64_t arena_offset = 0;
};

/// It reads its constants, and updates the carries in `writes`. Its last body takes both and gives
/// the next carries. Unless the trips are counted, a first body takes them too, and gives a bool.
struct Loop : Control {
  std::optional<std::int64_t> trips = {};
  /// For each carry that the body cannot update in place, where its second buffer is in the arena.
  std::vector<std::optional<std::int64_t>> spare_offsets = {};
  /// Carries that trade places, as in `(before, u) = (u, next)`. The body writes each of a ring
  /// over the following one, and the last over the first, unless that last one has a second buffer.
  std::vector<std::vector<int>> rings = {};
  /// Where the test leaves its result, if the host walks through the loop.
  std::int64_t test_offset = 0;
  /// If threads run the loop, each trip writes this many rows of the results and reads none. The
  /// body has one more carry than the step: its first row, which is the trip times the stride. Its
  /// arena is the thread's own.
  std::int64_t stride = 0;
  /// Whether the last of those trips writes some rows of the one before it again.
  bool last_trip_overlaps = false;
  /// Whether the runtime gives each thread its arena, which is too large for the stack.
  bool has_large_trips = false;
  /// Whether a block of a GPU's threads takes each of those trips, in place of one thread.
  bool has_block_for_each_trip = false;
};

/// Runs the body whose number is in `reads[0]`, clamped, on the other buffers.
struct Branch : Control {};

struct Step {
  std::variant<Launch, Copy, Sort, Unrolled, runtime::Call, Loop, Branch> work;
  std::vector<BufferId> reads = {}, writes = {};
  /// Pairs of a written and a read buffer that may be the same memory.
  std::vector<std::pair<BufferId, BufferId>> may_overwrite = {};
  /// The primitive and the user's line, unless it is a launch or a copy.
  detail::Site site = {};
  /// Counts through the whole program, bodies included. It indexes what a target keeps by step.
  int number = 0;

  /// Null if the step is of another kind.
  template <class Work>
  const Work* as() const {
    return std::get_if<Work>(&work);
  }
  template <class Work>
  Work* as() {
    return std::get_if<Work>(&work);
  }
  const Control* control() const;
  Control* control();
  /// Whether it is a loop or a branch with this runner.
  bool is_run_by(Control::Runner runner) const { return control() && control()->runner == runner; }
  /// Empty unless it is a loop or a branch.
  std::span<const Plan> bodies() const;
};

struct Place {
  enum class Kind : std::uint8_t { kNowhere, kInput, kOutput, kArena, kStack };
  Kind kind = Kind::kNowhere;
  /// The number of the input, output or stack slot, or the offset in the arena.
  std::int64_t index = 0;

  friend bool operator==(const Place&, const Place&) = default;
};

/// Where the buffers lie. `plan_memory` decides.
struct MemoryPlan {
  /// By buffer.
  std::vector<Place> places;
  std::int64_t arena_bytes = 0;
  /// With WEFT_GUARD_PAGES, the offsets of the arena's pages that must be unreadable.
  std::vector<std::int64_t> guard_pages;
  /// The bytes of each stack slot.
  std::vector<std::int64_t> stack_slots;
  /// The code is right whether an output shares an input's memory or not, so each call can decide.
  Reuse reuse;
};

struct Plan {
  /// The type of each buffer.
  std::vector<ir::Type> types;
  /// No buffer is listed twice, and no input is written unless it is a loop's carry.
  std::vector<BufferId> inputs, outputs;
  std::vector<Step> steps;
  MemoryPlan memory;

  BufferId add_buffer(const ir::Type& type);
  /// Whether a copy is known to go from a buffer to itself.
  bool is_idle(const Step& step) const;
};

/// Gives each step its `number`.
void number_steps(Plan& plan);
/// The steps of the plan and of all bodies in it.
int count_steps(const Plan& plan);

}  // namespace weft::lowering
