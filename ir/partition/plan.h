// The second step of partitioning goes backwards, and asks each value for the rows that its users
// need. The third then writes the code. Internal.
#pragma once

#include <memory>
#include <vector>

#include "weft/ir/partition/tasks.h"

namespace weft::ir::partition {

class Plan {
 public:
  Plan(std::shared_ptr<const Analysis> analysis, Forms outputs);

  const Analysis& analysis() const { return *analysis_; }
  const Forms& needs_of(Var var) const { return needs_[var]; }
  const Forms& needs_of_input(std::int64_t input) const {
    return needs_[analysis_->program.inputs()[input]];
  }

  /// The program takes the device's number, and then each input in each of its forms.
  Program emit(const std::vector<Forms>& inputs, Reasons& reasons) const;

 private:
  void ask(const Share& share);

  std::shared_ptr<const Analysis> analysis_;
  Forms outputs_;
  /// By variable.
  std::vector<Forms> needs_;
  /// By equation.
  std::vector<std::vector<Task>> tasks_;
};

/// A value that would be whole may be needed both whole and in blocks, as a gradient is by its norm
/// and by the update of a split weight. This splits such values too, unless much more would travel.
std::shared_ptr<const Plan> best_plan(const std::shared_ptr<const Analysis>& analysis,
                                      const Forms& outputs);

}  // namespace weft::ir::partition
