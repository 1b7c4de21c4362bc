// The state of fusion, which fuse.cc and decisions.cc share. fuse.cc tells how it works.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "weft/lowering/fusion/elements.h"
#include "weft/lowering/fusion/request.h"
#include "weft/lowering/fusion/row_writes.h"
#include "weft/lowering/fusion/teams.h"
#include "weft/lowering/fusion/uses.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

inline constexpr StepId kNever = -2, kAfterAllSteps = -1;

/// A step, with what fusion has put into it so far.
struct OpenStep {
  Step step;
  int cost = 0, reductions = 0, pending = 0;
  /// How many of the pending requests are for scalar inputs.
  int scalars = 0;
  /// How many times the usual size the kernel may have.
  int allowance = 1;
  bool takes_more_roots = true, is_scatter = false;
  /// Once the kernel has a product that is computed in tiles: its fold's operand, and its loop.
  std::optional<NodeId> product_term = {};
  LoopId product_loop = kNoLoop;
  /// Once the kernel has a reduction that teams of threads share.
  std::optional<Teams> teams = {};
  /// Where its requests are among those of each variable, of which every step may have one.
  std::unordered_multimap<ir::Var, std::size_t> requests = {};
};

class Fuser {
 public:
  Fuser(const ir::Program& program, const Target& target);

  Plan run() &&;

 private:
  // Placing each kind of equation.

  void place_outputs();
  void place(const ir::Equation& equation);
  Step step_for(const ir::Equation& equation) const;
  bool has_unused_counter_from_zero(const ir::Equation& scan) const;
  void place_opaque(const ir::Equation& equation);
  void place_together(const ir::Equation& equation);
  void place_sequential(const ir::Equation& equation);
  void place_row_writes(ir::Var value);
  void place_accumulation(const ir::Equation& equation);
  void store(const ir::Equation& equation);
  void store_and_inline(const ir::Equation& equation);
  Request request_whole(const ir::Equation& equation, StepId user);
  void add_root(ir::Var result, const Request& request);

  // Placing collectives, in collectives.cc.

  std::size_t place_last_collectives(std::span<const ir::Equation> equations);
  void place_group(std::span<const ir::Equation* const> group);

  // Decisions, in decisions.cc.

  bool is_accumulating(const ir::Equation& equation) const;
  bool can_inline(const ir::Equation& equation) const;
  bool is_cheap_to_inline(const ir::Equation& equation) const;
  bool is_slow_to_gather(ir::Var var, const Request& request) const;
  bool is_worth_regenerating(ir::Var var) const;
  bool fits(const ir::Equation& equation, const Request& request) const;
  bool is_outer_product(const ir::Equation& equation) const;
  bool takes_reduction(const ir::Equation& reduction, const Request& request) const;
  bool takes_product(const ir::Equation& sum, const Request& request) const;
  bool is_for_factor(const Request& request) const;
  bool is_updated_before(ir::Var array, StepId step) const;
  std::optional<Teams> teams_for(const ir::Equation& equation, StepId id, const Position& at) const;
  bool agrees_on_teams(const ir::Equation& equation, StepId id, const Position& at) const;
  bool has_room(StepId id, int allowance = 1) const;
  std::optional<Request> storable_request(const ir::Equation& equation) const;
  bool takes_root_over(const Shape& domain, StepId id) const;
  StepId sibling_or_new_kernel(const Shape& domain, StepId user);
  StepId first_user(ir::Var var) const;

  // Those about stencils, in stencils.cc.

  bool is_cheap_for_neighbours(const ir::Equation& equation) const;
  int cost_from_memory(ir::Var var) const;

  // Requests.

  Request* find_request(StepId step, ir::Var var, const Position& at);
  NodeId request(StepId step, ir::Var var, const Position& at, const Surroundings& loops);
  void answer(const Request& request, NodeId value);
  NodeId inline_one(const ir::Equation& equation, const Request& request);
  void inline_requested(const ir::Equation& equation);
  void load_requested(ir::Var var);
  ElementContext context_for(const ir::Equation& equation, StepId step, const Surroundings& loops);

  // Steps.

  BufferId need(ir::Var var, StepId step);
  StepId add_step(Step step);
  StepId add_kernel(const Shape& domain);
  void add_copy(BufferId target, ir::Var source);
  void start_from(BufferId target, ir::Var source);
  bool is_unwritten(ir::Var var) const;
  Kernel& kernel(StepId id) { return std::get<Launch>(steps_[id].step.work).kernel; }
  const Kernel& kernel(StepId id) const { return std::get<Launch>(steps_[id].step.work).kernel; }

  const ir::Program& program_;
  const Target& target_;
  Uses uses_;
  RowWrites row_writes_;
  Plan plan_;
  std::deque<OpenStep> steps_;
  // By variable.
  std::vector<bool> is_tiled_product_, is_rough_;
  std::vector<std::vector<Request>> requests_;
  /// The first step that needs the variable in memory, and the first that updates a copy of it.
  std::vector<StepId> needed_by_, updated_by_;
};

}  // namespace weft::lowering
