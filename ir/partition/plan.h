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

}  // namespace weft::ir::partition
