#include "weft/lowering/report.h"

#include <algorithm>
#include <map>

namespace weft::lowering {
namespace {

std::string_view kind_of(const Kernel& kernel) {
  const auto reads_own_result = [](const Node& node) {
    return node.kind == Node::Kind::kLoad && !node.loops.empty();
  };
  if (std::ranges::any_of(kernel.roots, &Root::running)) return "cumulative";
  if (kernel.ordered != 0) return "sequential";
  if (std::ranges::any_of(kernel.roots, &Root::atomic)) return "atomic";
  if (std::ranges::any_of(kernel.nodes, reads_own_result)) return "update";
  if (std::ranges::any_of(kernel.roots, &Root::combiner)) return "accumulation";
  return std::ranges::count(kernel.nodes, Node::Kind::kReduce, &Node::kind) > 0 ? "reduction"
                                                                                : "loop";
}

/// Such as "exp, 2 sub".
std::string operations_of(const Kernel& kernel) {
  std::map<std::string, int> counts;
  for (const Node& node : kernel.nodes) {
    if (node.kind == Node::Kind::kMultiplyAdd) ++counts["fma"];
    if (!node.op) continue;
    ++counts[(node.kind == Node::Kind::kReduce ? "fold " : "") + std::string(node.op->name())];
  }
  std::string text;
  for (const auto& [name, count] : counts) {
    text += (text.empty() ? "" : ", ") + (count > 1 ? std::to_string(count) + " " : "") + name;
  }
  return text;
}

std::string describe(const Schedule& schedule, const Step& step) {
  std::string results;
  for (const BufferId buffer : step.writes) results += " " + format_as(schedule.types[buffer]);
  if (!results.empty()) results = " ->" + results;
  if (step.equation) return std::string(step.equation->op.name()) + results;
  if (!step.kernel) return "copy" + results;
  return std::string(kind_of(*step.kernel)) + " kernel over " + format_as(step.kernel->domain) +
         " {" + operations_of(*step.kernel) + "}" + results;
}

class Reporter {
 public:
  void add(const Schedule& schedule, const BufferPlan& plan, const std::string& indent) {
    for (std::size_t i = 0; i < schedule.steps.size(); ++i) {
      const Step& step = schedule.steps[i];
      if (step.kind == Step::Kind::kCopy &&
          plan.places[step.reads[0]] == plan.places[step.writes[0]]) {
        continue;
      }
      if (step.kernel) ++kernels;
      text += indent + describe(schedule, step) +
              (plan.nested[i].is_serial ? " in one thread\n" : "\n");
      for (std::size_t body = 0; body < step.nested.size(); ++body) {
        add(step.nested[body], plan.nested[i].bodies[body], indent + "  ");
      }
    }
  }

  std::string text;
  int kernels = 0;
};

/// The line of the kernel's last operation.
Location location_of(const Kernel& kernel) {
  for (auto node = kernel.nodes.rbegin(); node != kernel.nodes.rend(); ++node) {
    if (node->location.line() != 0) return node->location;
  }
  return {};
}

}  // namespace

runtime::Activity activity_of(const Schedule& schedule, const Step& step) {
  const std::string name = describe(schedule, step);
  if (!step.equation) return {"kernel", name, step.kernel ? location_of(*step.kernel) : Location()};
  const bool is_collective = step.equation->op.family() == ir::Family::kCollective;
  return {is_collective         ? "collective"
          : step.nested.empty() ? "call"
                                : "control",
          name, step.equation->location};
}

std::string report(const Schedule& schedule, const BufferPlan& plan) {
  Reporter reporter;
  reporter.add(schedule, plan, "");
  return reporter.text + "kernels: " + std::to_string(reporter.kernels) +
         "\nplanned bytes: " + std::to_string(plan.arena_bytes) + "\n";
}

}  // namespace weft::lowering
