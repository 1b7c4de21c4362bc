// What keeps the tracing of nested loops from being exponential. Internal.
//
// A carry that starts as the bare number 0.0 takes its dtype from the body, which is then traced
// again, with every loop in it. An inner loop so comes by many times. It tries the dtypes that it
// settled on last time, and keeps them if that gives a program that it has settled on before.
#pragma once

#include <cstddef>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "weft/base/lists.h"
#include "weft/core/bind.h"

namespace weft::detail {

/// What promotion knows of an array. A handle would do, but a `jit` that read it would take it for
/// one of its function's captures.
struct LeafKind {
  ir::Type type;
  bool is_weak, is_default;
  friend bool operator==(const LeafKind&, const LeafKind&) = default;
};
std::vector<LeafKind> kinds_of(const Arrays& arrays);
/// A number of the same dtype and marks.
Array number_of(const LeafKind& kind);

/// How a loop settled in earlier traces of the loops around it.
struct Precedent {
  /// The carry before and after.
  std::vector<LeafKind> given, settled;
  Mask twins;
  /// The fingerprints of its bodies. There are none if one trace was enough.
  std::set<std::string> bodies;
  /// The loops in its body, in the order in which they are traced.
  std::vector<std::unique_ptr<Precedent>> inner;
};

/// Finds the precedent of a loop by its place among the enclosing ones, for a scope.
class LoopPlace {
 public:
  LoopPlace();
  LoopPlace(const LoopPlace&) = delete;
  LoopPlace& operator=(const LoopPlace&) = delete;
  ~LoopPlace();

  bool is_nested() const { return outer_ != nullptr; }
  Precedent& precedent() const { return *precedent_; }
  /// Call it before each trace of the body.
  void rewind() { next_inner_ = 0; }

 private:
  LoopPlace* outer_;
  Precedent root_;
  Precedent* precedent_ = &root_;
  std::size_t next_inner_ = 0;
};

}  // namespace weft::detail
