// Loops and branches as code. A CPU's host program and the threads of both targets share this, and
// differ in how they do the other steps.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/plan/plan.h"

namespace weft::lowering {

class ControlEmitter {
 public:
  using Pointers = std::vector<Pointer>;

  /// A plan, and where its buffers are in the function that is being emitted.
  struct Scope {
    const Plan& plan;
    /// Gives the inputs and then the outputs.
    std::function<Pointer(std::int64_t)> boundary;
    Pointer arena;
    Pointers stack = {};
    bool is_in_loop = false;
  };

  /// A loop or a branch, and where the buffers that it reads and writes are.
  struct PlacedControl {
    const Step& step;
    Pointers reads, writes;
    /// That of the plan which has the step.
    Pointer arena;
    bool is_in_loop = false;
    /// That of the bodies, unless it is their part of `arena`.
    std::optional<Pointer> inner_arena = {};
  };

  ControlEmitter(const ControlEmitter&) = delete;
  ControlEmitter& operator=(const ControlEmitter&) = delete;

  virtual void emit_control(const PlacedControl& control);
  /// One trip of a loop that threads run. Its own arena is on the stack, unless the loop has large
  /// trips or a block for each.
  void emit_trip(const PlacedControl& loop, Value trip);

 protected:
  explicit ControlEmitter(Builder& builder, Pointers shared_results = {})
      : builder_(builder), shared_results_(std::move(shared_results)) {}
  virtual ~ControlEmitter() = default;

  virtual void emit_step(const Scope& scope, const Step& step) { emit_work(scope, step); }
  /// Emits one of a step's bodies. `boundary` has its inputs and then its outputs.
  virtual void emit_body(const PlacedControl& control, std::size_t which, const Pointers& boundary);
  virtual void emit_kernel(const Scope& scope, const Launch& launch) = 0;
  virtual void emit_host_call(const Scope& scope, const Step& step) = 0;
  /// A loop whose trips may run at the same time. Unless this is overridden, they take turns.
  virtual void emit_threads(const PlacedControl& loop);
  /// The buffers are disjoint or the same.
  virtual void copy(Pointer target, Pointer source, const ir::Type& type) = 0;
  /// Loops end as soon as this is false.
  virtual Value may_go_on();
  /// Loads the scalar on which a branch or a loop decides.
  virtual Value read_condition(Pointer place, DType dtype);
  /// Room for a scalar that a body gives, such as a test's.
  virtual Pointer scalar_result() { return builder_.stack(8); }
  /// The most bytes that a buffer or a carry in registers can have.
  virtual std::int64_t max_slot_bytes() const;

  /// What `emit_step` does unless it is overridden.
  void emit_work(const Scope& scope, const Step& step);
  /// Whether a copy is known to go from a buffer to itself, as it does for a carry that is updated
  /// in place. It would do nothing, but would still push a loop's values out of registers.
  bool stays_in_place(const Scope& scope, const Step& copy);
  Pointers addresses(const Scope& scope, std::span<const BufferId> buffers);
  Pointer advanced(Pointer base, std::int64_t bytes);
  Pointer as_array(const Pointers& pointers);
  Pointers from_array(Pointer array, std::size_t count);
  const Pointers& shared_results() const { return shared_results_; }

  Builder& builder_;

 private:
  struct Carry;

  Pointer address(const Scope& scope, BufferId buffer);
  void emit_branch(const PlacedControl& branch);
  void emit_loop(const PlacedControl& loop);
  std::vector<Carry> start_carries(const PlacedControl& placed);
  void start_ring(const PlacedControl& loop, const std::vector<int>& members,
                  std::vector<Carry>& carries);
  Pointer current_of(const Carry& carry);
  Pointer next_of(const Carry& carry);
  void advance(const Carry& carry);
  void turn_back(const Carry& leader, Value trips);
  bool is_shared(Pointer buffer) const;

  /// Within a trip of a loop that threads run: the results, of which others write other rows.
  Pointers shared_results_;
};

}  // namespace weft::lowering
