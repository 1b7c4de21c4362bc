// The nodes of a kernel's graph, each of which is one number, and its roots, which store some.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "weft/ir/op.h"
#include "weft/lowering/kernel/affine.h"

namespace weft::lowering {

// Index nodes, which an `Affine` refers to. Each is known to lie in its node's `range`.

struct LoopIndex {
  LoopId loop;
};
/// `index / divisor`, where the index is not negative.
struct Quotient {
  std::int64_t divisor;
};
/// `index`, moved into the range.
struct Clamp {};
/// The integer `operands[0]`, which is known only at run time.
struct DynamicIndex {};

// Values.

/// Stands in for an element until fusion has decided how to get it, and then for `operands[0]`.
struct Pending {};
struct Constant {
  ir::Scalar value;
};
/// `index` as a number.
struct IndexValue {};
/// `index >= 0`.
struct NonNegative {};
/// The element at the offset `index` of a buffer.
struct Load {
  int slot;
  /// If the kernel also writes that buffer: the loops that the load may not be moved out of.
  std::vector<LoopId> repeated_in = {};
};
/// An elementwise op of the operands.
struct Apply {
  ir::Op op;
  /// Whether it is a multiplication that may be fused with the addition that is its only user.
  bool may_contract = false;
  /// Whether its last bits are rounded away, so that a shorter formula will do.
  bool is_rough = false;
};
/// operands[0] * operands[1] + operands[2], rounded once.
struct MultiplyAdd {};
/// operands[1] if the `NonNegative` operands[0] holds, else operands[2]. Unlike a `select`, it
/// vanishes from a stretch of a loop in which the test is known.
struct Choose {};
/// A reduction: combines operands[0] over all trips of its own loops.
struct Fold {
  const ir::Primitive* combiner;
  std::vector<LoopId> loops;
  /// Whether the kernel is built around it (lowering/fusion/products.h).
  bool is_product = false;
};

struct Node {
  using Kind = std::variant<LoopIndex, Quotient, Clamp, DynamicIndex, Pending, Constant, IndexValue,
                            NonNegative, Load, Apply, MultiplyAdd, Choose, Fold>;

  Kind kind;
  DType dtype = i64;
  std::vector<NodeId> operands = {};
  Affine index = {};
  Range range = {};
  /// The loops whose counters the node's value depends on.
  LoopSet depends = 0;
  Location location = {};

  template <class SomeKind>
  bool is() const {
    return std::holds_alternative<SomeKind>(kind);
  }
  /// Null if the node is of another kind.
  template <class SomeKind>
  const SomeKind* as() const {
    return std::get_if<SomeKind>(&kind);
  }
  template <class SomeKind>
  SomeKind* as() {
    return std::get_if<SomeKind>(&kind);
  }

  bool is_index() const {
    return is<LoopIndex>() || is<Quotient>() || is<Clamp>() || is<DynamicIndex>();
  }
  bool is_counter_of(LoopId loop) const { return is<LoopIndex>() && as<LoopIndex>()->loop == loop; }
  bool loads(int slot) const { return is<Load>() && as<Load>()->slot == slot; }
  bool loads_own_result() const { return is<Load>() && !as<Load>()->repeated_in.empty(); }
  /// Empty unless it is a fold.
  std::span<const LoopId> folded_loops() const {
    return is<Fold>() ? as<Fold>()->loops : std::span<const LoopId>();
  }

  /// The operands, and the index nodes in `index`.
  std::vector<NodeId> children() const;
  /// Roughly how many instructions it takes.
  int cost() const;
};

/// An output of a kernel.
struct Root {
  enum class Mode : std::uint8_t {
    /// out[offset] = value.
    kStore,
    /// out[offset] = the fold of all values with that offset, as in a sum over leading axes.
    kAccumulate,
    /// out[offset] = combiner(out[offset], value), as in a scatter. Offsets may collide.
    kUpdate,
    /// out[offset] = the fold of the values so far along the ordered loop, as in `cumsum`.
    kRunning,
  };

  int slot;
  Affine offset;
  NodeId value;
  /// The root is written once for each trip of these loops.
  LoopSet loops;
  Mode mode = Mode::kStore;
  /// Null for a plain store.
  const ir::Primitive* combiner = nullptr;
  /// How many folds an accumulating or a running root has under way at one time.
  std::int64_t row_size = 0;
  /// A buffer for the f64 totals of those folds, if they are too many for the stack.
  std::optional<int> totals_slot = {};

  bool accumulates() const { return mode == Mode::kAccumulate; }
  bool updates() const { return mode == Mode::kUpdate; }
  bool is_running() const { return mode == Mode::kRunning; }
  /// Its value, and the index nodes of its offset.
  std::vector<NodeId> children() const;
};

}  // namespace weft::lowering
