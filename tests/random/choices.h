// Records what the CPU compiler chooses for some programs: each kind of step, kernel and node, and
// each side of the sizes in lowering/thresholds.h.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "weft/ir/program.h"
#include "weft/lowering/pipeline.h"

namespace weft::testing {

class Choices {
 public:
  void add(const ir::Program& program);

  /// The sides that no program has taken.
  std::vector<std::string> missing() const;

 private:
  /// Declares a choice, and records its side if it arises here.
  void note(const std::string& choice, bool side, bool arises = true);

  void add_equations(const ir::Program& program);
  void add_product(const ir::Program& program, const ir::Equation& equation);
  void add_reduction(const ir::Type& operand, const ir::Op& op);
  void add_steps(const lowering::Plan& plan, bool is_in_loop);
  void add_carries(const lowering::Plan& plan, const lowering::Step& loop);
  void add_graph(const lowering::Kernel& kernel);
  void add_schedule(const lowering::Kernel& kernel, const lowering::Schedule& schedule,
                    bool is_in_loop);
  void add_tiles(const lowering::ProductTiles& tiles);
  void add_memory_patterns(const lowering::Kernel& kernel, const lowering::Schedule& schedule);

  std::map<std::string, std::set<bool>> sides_;
};

}  // namespace weft::testing
