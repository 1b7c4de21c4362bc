// Control flow around a `pmap` runs here, on arrays. A trip costs a fork and a join anyway, and
// this way compiled code only ever sees the memory of one device.
#include <algorithm>
#include <unordered_set>

#include "weft/core/execute/executables.h"
#include "weft/core/trace/variables.h"
#include "weft/ir/passes/extract.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"

namespace weft::detail {
namespace {

using SharedExecutable = std::shared_ptr<const Executable>;

/// A scan with no xs or ys, a while loop or a conditional.
class ControlFlow final : public Executable {
 public:
  explicit ControlFlow(ir::Op op) : op_(std::move(op)) {
    for (const ir::Program& program : op_.programs()) bodies_.push_back(compile(program));
  }

  Arrays run(Arrays arguments, const RunOptions& options) const override {
    if (op_.is(ir::kCond)) {
      const int index =
          std::clamp(arguments[0].item<int>(), 0, static_cast<int>(bodies_.size()) - 1);
      arguments.erase(arguments.begin());
      return bodies_[index]->run(std::move(arguments), options);
    }
    const bool is_scan = op_.is(ir::kScan);
    const auto constants = is_scan ? op_.as<ir::Scan>().constants : op_.as<ir::While>().constants;
    const Arrays fixed(arguments.begin(), arguments.begin() + constants);
    const auto goes_on = [&](std::int64_t trips) {
      return is_scan ? trips < op_.as<ir::Scan>().length
                     : bodies_.front()->run(arguments, options).front().item<bool>();
    };
    for (std::int64_t trips = 0; goes_on(trips); ++trips) {
      arguments = bodies_.back()->run(std::move(arguments), options);
      arguments.insert(arguments.begin(), fixed.begin(), fixed.end());
    }
    arguments.erase(arguments.begin(), arguments.begin() + constants);
    return arguments;
  }

 private:
  ir::Op op_;
  std::vector<SharedExecutable> bodies_;
};

struct Segment {
  SharedExecutable executable;
  std::vector<ir::Var> inputs, outputs;
};

/// The last equation that reads each variable. Outputs are read after all of them.
std::vector<std::size_t> last_uses(const ir::Program& program) {
  std::vector<std::size_t> last_use(program.var_count());
  for (std::size_t i = 0; i < program.equations().size(); ++i) {
    for (const ir::Var input : program.equations()[i].inputs) last_use[input] = i;
  }
  for (const ir::Var output : program.outputs()) last_use[output] = program.equations().size();
  return last_use;
}

/// Compiles the equations from `first` up to `last`, none of which holds a `pmap`.
Segment plain_segment(const ir::Program& program, std::size_t first, std::size_t last,
                      const std::vector<std::size_t>& last_use) {
  Segment segment;
  std::vector<const ir::Equation*> equations;
  std::unordered_set<ir::Var> seen;
  for (const ir::Equation& equation : program.equations().subspan(first, last - first)) {
    equations.push_back(&equation);
    for (const ir::Var input : equation.inputs) {
      if (seen.insert(input).second) segment.inputs.push_back(input);
    }
    for (const ir::Var output : equation.outputs) {
      seen.insert(output);
      if (last_use[output] >= last) segment.outputs.push_back(output);
    }
  }
  segment.executable = compile(ir::extract(program, equations, segment.inputs, segment.outputs));
  return segment;
}

class Segments final : public Executable {
 public:
  explicit Segments(const ir::Program& program) : program_(program), uses_(program.var_count()) {
    const std::vector<std::size_t> last_use = last_uses(program);
    const std::span<const ir::Equation> equations = program.equations();
    std::size_t first = 0;
    for (std::size_t i = 0; i <= equations.size(); ++i) {
      if (i < equations.size() && !contains_pmap(equations[i].op)) continue;
      if (first < i) segments_.push_back(plain_segment(program, first, i, last_use));
      if (i < equations.size()) segments_.push_back(parallel_segment(equations[i]));
      first = i + 1;
    }
    for (const Segment& segment : segments_) {
      for (const ir::Var input : segment.inputs) ++uses_[input];
    }
    for (const ir::Var output : program.outputs()) ++uses_[output];
  }

  Arrays run(Arrays arguments, const RunOptions& options) const override {
    Variables variables(uses_);
    variables.assign(program_.inputs(), std::move(arguments));
    for (const Segment& segment : segments_) {
      variables.assign(segment.outputs,
                       segment.executable->run(variables.take(segment.inputs), options));
    }
    return variables.take(program_.outputs());
  }

 private:
  Segment parallel_segment(const ir::Equation& equation) const {
    return {equation.op.is(ir::kPmap) ? SharedExecutable(on_many_devices(program_, equation))
                                      : std::make_shared<ControlFlow>(equation.op),
            equation.inputs, equation.outputs};
  }

  ir::Program program_;
  std::vector<Segment> segments_;
  std::vector<int> uses_;
};

}  // namespace

bool contains_pmap(const ir::Op& op) {
  return op.is(ir::kPmap) || std::ranges::any_of(op.programs(), [](const ir::Program& program) {
           return std::ranges::any_of(program.equations(), contains_pmap, &ir::Equation::op);
         });
}

std::unique_ptr<Executable> in_segments(const ir::Program& program) {
  return std::make_unique<Segments>(ir::expand_scans(program));
}

}  // namespace weft::detail
