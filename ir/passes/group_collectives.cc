#include "weft/ir/passes/group_collectives.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/reorder.h"

namespace weft::ir {
namespace {

/// Positions of equations.
using Indices = std::vector<int>;

/// The bytes of the arrays that are alive as equations run, if none were fused.
class LiveBytes {
 public:
  explicit LiveBytes(const Program& program) : program_(program), uses_(Links(program).uses) {
    for (const Var input : program.inputs()) {
      ++uses_[input];
      bytes_ += bytes_of(input);
    }
  }

  /// Runs equations at the same time, and gives the bytes that are alive meanwhile.
  std::int64_t run(std::span<const int> together) {
    std::int64_t overwritten = 0;
    for (const int index : together) {
      const auto& [op, inputs, outputs, location] = program_.equations()[index];
      for (const Var output : outputs) bytes_ += bytes_of(output);
      if (is_all_reduce(op) && uses_[inputs[0]] == 1) overwritten += bytes_of(inputs[0]);
    }
    const std::int64_t meanwhile = bytes_ - overwritten;
    for (const int index : together) {
      for (const Var input : program_.equations()[index].inputs) {
        if (--uses_[input] == 0) bytes_ -= bytes_of(input);
      }
    }
    return meanwhile;
  }

  /// Runs them one after the other, and gives the most.
  std::int64_t run_each(const Indices& order) {
    std::int64_t peak = 0;
    for (const int& index : order) peak = std::max(peak, run({&index, 1}));
    return peak;
  }

  void undo(const Indices& indices) {
    for (const int index : indices) {
      const Equation& equation = program_.equations()[index];
      for (const Var output : equation.outputs) bytes_ -= bytes_of(output);
      for (const Var input : equation.inputs) {
        if (uses_[input]++ == 0) bytes_ += bytes_of(input);
      }
    }
  }

 private:
  /// Huge arrays that are never stored must not overflow the sum.
  std::int64_t bytes_of(Var var) const {
    return std::min(program_.type(var).bytes(), std::int64_t{1} << 40);
  }

  const Program& program_;
  std::vector<int> uses_;
  std::int64_t bytes_ = 0;
};

/// For each equation, those that must come before it. An update in place follows the reads of its
/// buffer, or it would need a copy.
std::vector<Indices> find_predecessors(const Program& program) {
  const std::span<const Equation> equations = program.equations();
  const Links links(program);
  std::vector<Indices> predecessors(equations.size()), readers(program.var_count());
  for (int i = 0; i < std::ssize(equations); ++i) {
    for (const Var buffer : updated_buffers(program, equations[i])) {
      predecessors[i] = detail::joined(predecessors[i], std::exchange(readers[buffer], {}));
    }
    for (const Var input : equations[i].inputs) {
      readers[input].push_back(i);
      if (const Equation* producer = links.producer[input]) {
        predecessors[i].push_back(static_cast<int>(producer - equations.data()));
      }
    }
  }
  return predecessors;
}

/// Places equations in the order in which they were written. A collective takes along those that
/// are *ready*: all that they need has been placed, or can run early.
class Grouper {
 public:
  explicit Grouper(const Program& program)
      : equations_(program.equations()),
        predecessors_(find_predecessors(program)),
        successors_(equations_.size()),
        obstacles_(equations_.size()),
        is_placed_(equations_.size()),
        live_(program) {
    Indices starts;
    for (int i = 0; i < std::ssize(equations_); ++i) {
      for (const int earlier : predecessors_[i]) successors_[earlier].push_back(i);
      obstacles_[i] = predecessors_[i].size();
      if (obstacles_[i] == 0) starts.push_back(i);
    }
    note_unhindered(std::move(starts));
    constexpr std::int64_t kAlwaysAllowed = 16 << 20;
    const std::int64_t peak = LiveBytes(program).run_each(unplaced(0, std::ssize(equations_)));
    max_bytes_ = peak + peak / 4 + kAlwaysAllowed;
  }

  /// The positions of the equations, in their new order.
  Indices run() && {
    for (int i = 0; i < std::ssize(equations_); ++i) {
      if (is_placed_[i]) continue;
      const Indices next = communicates(equations_[i].op) ? largest_group() : Indices{i};
      for (const int index : detail::joined(needed_by(next), next)) place(index);
    }
    return std::move(order_);
  }

 private:
  bool can_move(int index) const {
    return equations_[index].op.is(kAxisIndex) || can_run_early(equations_[index].op);
  }

  /// Adds to `unhindered` the equations that only this one stood in the way of.
  void clear_obstacle(int index, Indices& unhindered) {
    for (const int later : std::exchange(successors_[index], {})) {
      if (--obstacles_[later] == 0) unhindered.push_back(later);
    }
  }

  void note_unhindered(Indices unhindered) {
    while (!unhindered.empty()) {
      const int index = unhindered.back();
      unhindered.pop_back();
      if (communicates(equations_[index].op)) ready_.insert(index);
      if (can_move(index)) clear_obstacle(index, unhindered);
    }
  }

  void place(int index) {
    order_.push_back(index);
    is_placed_[index] = true;
    ready_.erase(index);
    live_.run({&index, 1});
    Indices unhindered;
    clear_obstacle(index, unhindered);
    note_unhindered(std::move(unhindered));
  }

  Indices unplaced(int begin, std::int64_t end) const {
    Indices indices;
    for (int i = begin; i < end; ++i) {
      if (!is_placed_[i]) indices.push_back(i);
    }
    return indices;
  }

  /// What has yet to be placed before these equations, in order.
  Indices needed_by(Indices open) const {
    std::set<int> needed;
    while (!open.empty()) {
      const int index = open.back();
      open.pop_back();
      for (const int earlier : predecessors_[index]) {
        if (!is_placed_[earlier] && needed.insert(earlier).second) open.push_back(earlier);
      }
    }
    return {needed.begin(), needed.end()};
  }

  /// The same arrays are alive after the last member as without the group, so the trial ends there.
  bool fits(const Indices& group) {
    const Indices early = needed_by(group);
    Indices late = unplaced(group.front(), group.back());
    std::erase_if(late, [&](int index) {
      return std::ranges::binary_search(early, index) || std::ranges::binary_search(group, index);
    });
    const std::int64_t peak =
        std::max({live_.run_each(early), live_.run(group), live_.run_each(late)});
    live_.undo(detail::joined(early, group, late));
    return peak <= max_bytes_;
  }

  /// As many of the first ready collectives as fit in memory.
  Indices largest_group() {
    const Indices all(ready_.begin(), ready_.end());
    std::int64_t fitting = 1, too_many = std::ssize(all) + 1;
    for (auto count = std::ssize(all); count > fitting; count = (fitting + too_many) / 2) {
      (fits(detail::before(all, count)) ? fitting : too_many) = count;
    }
    return detail::before(all, fitting);
  }

  std::span<const Equation> equations_;
  // By equation.
  std::vector<Indices> predecessors_, successors_;
  /// How many of its predecessors are neither placed nor free to run now.
  std::vector<std::size_t> obstacles_;
  std::vector<bool> is_placed_;

  std::set<int> ready_;
  LiveBytes live_;
  std::int64_t max_bytes_ = 0;
  Indices order_;
};

}  // namespace

Program group_collectives(const Program& program) {
  if (!any_op(program, communicates)) return program;
  return reordered(program, Grouper(program).run(), group_collectives);
}

}  // namespace weft::ir
