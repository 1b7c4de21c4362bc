// A place in the stack of interpreters, to which work can return later. Internal.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "weft/core/bind.h"

namespace weft::detail {

class Level {
 public:
  /// The bottom, where ops are computed.
  Level() = default;
  /// That of a tracer's interpreter, and the bottom for other arrays.
  static Level of(const Node& node);
  /// That of this thread's innermost interpreter.
  static Level top();

  /// 0 at the bottom, and one more for each interpreter.
  int height() const;
  /// Whether it is still part of this thread's stack.
  bool is_live() const;
  /// Calls `f` with the interpreters above this live level hidden.
  Arrays run(const std::function<Arrays()>& f) const;

 private:
  explicit Level(std::shared_ptr<const Run> run) : run_(std::move(run)) {}
  std::shared_ptr<const Run> run_;
};

}  // namespace weft::detail
