// Loops and branches as code. A CPU's host program and a GPU's serial kernels share this, and
// differ in how they do the other steps.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "weft/lowering/buffer_plan.h"
#include "weft/lowering/mlir/builder.h"
#include "weft/lowering/schedule.h"

namespace weft::lowering {

class ControlEmitter {
 public:
  using Pointers = std::vector<Pointer>;

  /// A schedule, and where its buffers are in the function that is being emitted.
  struct Frame {
    const Schedule& schedule;
    const BufferPlan& plan;
    /// Gives the inputs and then the outputs.
    std::function<Pointer(std::int64_t)> boundary;
    Pointer arena;
    Pointers stack = {};
    bool is_in_loop = false;
  };

  /// A loop or a branch, and where the buffers that it reads and writes are.
  struct Control {
    const Step& step;
    const NestedPlan& nested;
    Pointers reads, writes;
    /// That of the schedule which has the step.
    Pointer arena;
    bool is_in_loop = false;
  };

  ControlEmitter(const ControlEmitter&) = delete;
  ControlEmitter& operator=(const ControlEmitter&) = delete;

  void emit_control(const Control& control);

 protected:
  explicit ControlEmitter(Builder& builder) : builder_(builder) {}
  virtual ~ControlEmitter() = default;

  virtual void emit_step(const Frame& frame, int index) { emit_work(frame, index); }
  virtual void emit_kernel(const Frame& frame, const Kernel& kernel) = 0;
  virtual void emit_host_call(const Frame& frame, const Step& step) = 0;
  /// The buffers are disjoint or the same.
  virtual void copy(Pointer target, Pointer source, const ir::Type& type) = 0;
  /// Loops end as soon as this is false.
  virtual Value may_go_on() = 0;

  /// What `emit_step` does unless it is overridden.
  void emit_work(const Frame& frame, int index);
  /// Whether a copy is known to go from a buffer to itself, as it does for a carry that is updated
  /// in place. It would do nothing, but would still push a loop's values out of registers.
  bool stays_in_place(const Frame& frame, const Step& copy);
  Pointers addresses(const Frame& frame, std::span<const BufferId> buffers);
  Pointer as_array(const Pointers& pointers);

  Builder& builder_;

 private:
  struct Carry;

  Pointer address(const Frame& frame, BufferId buffer);
  Pointer advanced(Pointer base, std::int64_t bytes);
  void emit_body(const Control& control, std::size_t which, const Pointers& boundary);
  void emit_branch(const Control& branch);
  void emit_loop(const Control& loop);
  void emit_counted_loop(std::int64_t length, const Builder::Body& trip);
  Carry start_carry(const Control& loop, std::size_t index);
  Pointer current_of(const Carry& carry);
  Pointer next_of(const Carry& carry);
  void advance(const Carry& carry);
};

}  // namespace weft::lowering
