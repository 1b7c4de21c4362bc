// Control flow around a `pmap` runs here, on arrays. A trip costs a fork and a join anyway, and
// this way compiled code only ever sees the memory of one device.
#include "weft/core/execute/segments.h"

#include <algorithm>
#include <unordered_set>

#include "weft/core/execute/executables.h"
#include "weft/core/trace/variables.h"
#include "weft/ir/mesh.h"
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

/// The last equation that reads each variable. Outputs are read after all of them.
std::vector<std::size_t> last_uses(const ir::Program& program) {
  std::vector<std::size_t> last_use(program.var_count());
  for (std::size_t i = 0; i < program.equations().size(); ++i) {
    for (const ir::Var input : program.equations()[i].inputs) last_use[input] = i;
  }
  for (const ir::Var output : program.outputs()) last_use[output] = program.equations().size();
  return last_use;
}

/// The equations from `first` up to `last`.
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
  segment.plain = ir::extract(program, equations, segment.inputs, segment.outputs);
  return segment;
}

bool holds_plain_pmap(const ir::Op& op) {
  if (op.is(ir::kPmap)) return !ir::is_over_mesh(op);
  return std::ranges::any_of(op.programs(), [](const ir::Program& program) {
    return std::ranges::any_of(program.equations(), holds_plain_pmap, &ir::Equation::op);
  });
}

class Segments final : public Executable {
 public:
  explicit Segments(ir::Program program)
      : program_(std::move(program)),
        segments_(segments_of(program_)),
        uses_(program_.var_count()) {
    for (const Segment& segment : segments_) {
      executables_.push_back(executable_for(segment));
      for (const ir::Var input : segment.inputs) ++uses_[input];
    }
    for (const ir::Var output : program_.outputs()) ++uses_[output];
  }

  Arrays run(Arrays arguments, const RunOptions& options) const override {
    RunOptions for_segments = options;
    for_segments.needs_results = true;
    Variables variables(uses_);
    variables.assign(program_.inputs(), std::move(arguments));
    for (std::size_t i = 0; i < segments_.size(); ++i) {
      variables.assign(segments_[i].outputs,
                       executables_[i]->run(variables.take(segments_[i].inputs), for_segments));
    }
    return variables.take(program_.outputs());
  }

 private:
  SharedExecutable executable_for(const Segment& segment) const {
    if (segment.plain) return compile(*segment.plain);
    if (segment.equation->op.is(ir::kPmap)) return on_many_devices(program_, *segment.equation);
    return std::make_shared<ControlFlow>(segment.equation->op);
  }

  ir::Program program_;
  std::vector<Segment> segments_;
  std::vector<SharedExecutable> executables_;
  std::vector<int> uses_;
};

}  // namespace

bool needs_segments(const ir::Program& program) {
  return std::ranges::any_of(program.equations(), holds_plain_pmap, &ir::Equation::op) ||
         ir::meshes_in(program).size() > 1;
}

std::vector<Segment> segments_of(const ir::Program& program) {
  const std::vector<std::size_t> last_use = last_uses(program);
  std::vector<Segment> segments;
  std::size_t first = 0;
  std::vector<ir::MeshText> meshes;
  const auto end_plain_segment = [&](std::size_t last) {
    if (first < last) segments.push_back(plain_segment(program, first, last, last_use));
    first = last;
    meshes.clear();
  };
  for (std::size_t i = 0; i < program.equations().size(); ++i) {
    const ir::Equation& equation = program.equations()[i];
    ir::add_meshes(equation.op, meshes);
    if (meshes.size() <= 1 && !holds_plain_pmap(equation.op)) continue;
    end_plain_segment(i);
    ir::add_meshes(equation.op, meshes);
    if (meshes.size() <= 1 && !holds_plain_pmap(equation.op)) continue;
    segments.push_back({equation.inputs, equation.outputs, {}, &equation});
    end_plain_segment(++first);
  }
  end_plain_segment(program.equations().size());
  return segments;
}

bool contains_pmap(const ir::Op& op) {
  return op.is(ir::kPmap) || std::ranges::any_of(op.programs(), [](const ir::Program& program) {
           return std::ranges::any_of(program.equations(), contains_pmap, &ir::Equation::op);
         });
}

std::unique_ptr<Executable> in_segments(const ir::Program& program) {
  return std::make_unique<Segments>(ir::expand_scans(program));
}

}  // namespace weft::detail
