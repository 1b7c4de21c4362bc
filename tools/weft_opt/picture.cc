#include "tools/weft_opt/picture.h"

#include <map>
#include <set>
#include <vector>

#include <fmt/format.h>

#include "weft/core/execute/executable.h"
#include "weft/lowering/pipeline.h"
#include "weft/lowering/plan/plan.h"
#include "weft/lowering/plan/report.h"

namespace weft::opt {
namespace {

using lowering::Node, lowering::Plan;

/// The numbers of the picture's nodes that a value comes from.
using Sources = std::set<int>;
using Writers = std::map<lowering::BufferId, Sources>;

/// Empty for what is not drawn: loads, and arithmetic on indices.
std::string label_of(const Node& node) {
  if (const auto* apply = node.as<lowering::Apply>()) return apply->op.primitive().name();
  if (const auto* fold = node.as<lowering::Fold>())
    return fmt::format("fold {}", fold->combiner->name());
  if (const auto* constant = node.as<lowering::Constant>()) return format_as(constant->value);
  if (node.is<lowering::MultiplyAdd>()) return "fma";
  if (node.is<lowering::Choose>()) return "choose";
  return node.is<lowering::IndexValue>() ? "iota" : "";
}

class Picture {
 public:
  /// Draws the steps between nodes for the inputs and outputs.
  void add(const Plan& plan, const Sources& caller) {
    Writers writers;
    for (std::size_t i = 0; const lowering::BufferId input : plan.inputs) {
      writers[input] = {
          add_node(fmt::format("input {}: {}", i++, plan.types[input]), "ellipse", caller)};
    }
    for (const lowering::Step& step : plan.steps) {
      if (const auto* launch = step.as<lowering::Launch>()) {
        add_kernel(plan, launch->kernel, writers);
      } else {
        add_call(plan, step, writers);
      }
    }
    for (std::size_t i = 0; const lowering::BufferId output : plan.outputs) {
      add_node(fmt::format("output {}: {}", i++, plan.types[output]), "ellipse", writers[output]);
    }
  }

  void open_cluster(std::string_view label, std::string_view style) {
    nodes_ += fmt::format("  subgraph cluster_{} {{\n  label={:?}; style={};\n", clusters_++, label,
                          style);
  }
  void close_cluster() { nodes_ += "  }\n"; }

  /// An edge inside a cluster would pull both its ends in, so they all come last.
  std::string text() const { return "digraph weft {\n" + nodes_ + edges_ + "}\n"; }

 private:
  void add_kernel(const Plan& plan, const lowering::Kernel& kernel, Writers& writers) {
    open_cluster(fmt::format("kernel over {}", kernel.domain), "filled");
    std::vector<Sources> values;
    for (const Node& node : kernel.nodes) {
      Sources sources;
      if (const auto* load = node.as<lowering::Load>())
        sources = writers[kernel.buffers[load->slot]];
      for (const lowering::NodeId child : node.children()) sources.merge(Sources(values[child]));
      const std::string label = label_of(node);
      values.push_back(label.empty() ? sources : Sources{add_node(label, "box", sources)});
    }
    for (const lowering::Root& root : kernel.roots) {
      const lowering::BufferId buffer = kernel.buffers[root.slot];
      // A scatter's stores depend on its indices, and leave the rest of the buffer as it was.
      Sources sources = writers[buffer];
      sources.merge(Sources(values[root.value]));
      for (const auto& summand : root.offset.summands) sources.merge(Sources(values[summand.node]));
      writers[buffer] = {
          add_node(fmt::format("store {}", plan.types[buffer]), "cylinder", sources)};
    }
    close_cluster();
  }

  /// A copy, a library call, a collective, a loop or a branch.
  void add_call(const Plan& plan, const lowering::Step& step, Writers& writers) {
    Sources sources;
    for (const auto* buffers : {&step.reads, &step.writes}) {
      for (const lowering::BufferId buffer : *buffers) sources.merge(Sources(writers[buffer]));
    }
    const Sources call = {add_node(lowering::activity_of(plan, step).name, "box3d", sources)};
    for (std::size_t i = 0; const Plan& nested : step.bodies()) {
      open_cluster(fmt::format("program {} of {}", i++, step.site.operation), "dashed");
      add(nested, call);
      close_cluster();
    }
    for (const lowering::BufferId buffer : step.writes) writers[buffer] = call;
  }

  int add_node(std::string_view label, std::string_view shape, const Sources& sources) {
    nodes_ += fmt::format("  n{} [label={:?} shape={}];\n", node_count_, label, shape);
    for (const int source : sources) edges_ += fmt::format("  n{} -> n{};\n", source, node_count_);
    return node_count_++;
  }

  std::string nodes_, edges_;
  int node_count_ = 0, clusters_ = 0;
};

}  // namespace

std::string picture_of(const ir::Program& program, std::string_view target) {
  Picture picture;
  for (const ir::Program& part : detail::device_programs(program)) {
    picture.add(lowering::lower(part, lowering::target_named(target)), {});
  }
  return picture.text();
}

}  // namespace weft::opt
