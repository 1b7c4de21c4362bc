#include "weft/lowering/plan/report.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/base/lists.h"
#include "weft/ir/messages/textbook.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/unrolled/kernel.h"

namespace weft::lowering {
namespace {

std::string_view kind_of(const Kernel& kernel) {
  if (kernel.roots[0].is_running()) return "cumulative";
  if (kernel.ordered != 0) return "sequential";
  if (kernel.roots[0].updates()) return "atomic";
  if (loads_own_result(kernel)) return "update";
  if (accumulates(kernel)) return "accumulation";
  return std::ranges::any_of(kernel.nodes, &Node::is<Fold>) ? "reduction" : "loop";
}

/// Such as "exp, 2 sub".
std::string operations_of(const Kernel& kernel) {
  std::map<std::string, int> counts;
  for (const Node& node : kernel.nodes) {
    if (node.is<MultiplyAdd>()) ++counts["fma"];
    if (const Apply* apply = node.as<Apply>()) ++counts[apply->op.primitive().name()];
    if (const Fold* fold = node.as<Fold>())
      ++counts[fmt::format("fold {}", fold->combiner->name())];
  }
  std::string text;
  for (const auto& [name, count] : counts) {
    text += (text.empty() ? "" : ", ") + (count > 1 ? std::to_string(count) + " " : "") + name;
  }
  return text;
}

bool is_communication(const Step& step) {
  const auto* call = step.as<runtime::Call>();
  return call && std::holds_alternative<runtime::Communication>(*call);
}

std::string headline(const Plan& plan, const Step& step) {
  std::string results;
  for (const BufferId buffer : step.writes) results += " " + format_as(plan.types[buffer]);
  if (!results.empty()) results = " ->" + results;
  if (step.as<Copy>()) return "copy" + results;
  if (const Unrolled* own = step.as<Unrolled>()) return format_as(*own->kernel) + results;
  if (is_communication(step) && step.writes.size() > 1) {
    return fmt::format("{} in a group of {}{}", step.site.operation, step.writes.size(), results);
  }
  const Launch* launch = step.as<Launch>();
  if (!launch) return step.site.operation + results;
  return fmt::format("{} kernel over {} {{{}}}{}", kind_of(launch->kernel),
                     format_as(launch->kernel.domain), operations_of(launch->kernel), results);
}

std::string runner_of(const Step& step) {
  if (step.is_run_by(Control::Runner::kOneThread)) return " in one thread";
  if (step.is_run_by(Control::Runner::kOneBlock)) return " in one block";
  if (!step.is_run_by(Control::Runner::kThreads)) return "";
  if (step.as<Loop>()->has_block_for_each_trip) return " in blocks, row by row";
  if (step.as<Loop>()->has_large_trips) return " in threads, task by task";
  const std::int64_t rows = step.as<Loop>()->stride;
  return rows == 1 ? " in threads, row by row"
                   : fmt::format(" in threads, {} rows at a time", rows);
}

/// Such as "in0, arena+64".
std::string places_of(const Plan& plan, std::span<const BufferId> buffers) {
  const auto name = [&](BufferId buffer) {
    constexpr const char* kKinds[] = {"nowhere", "in", "out", "arena+", "stack"};
    const auto [kind, index] = plan.memory.places[buffer];
    return kKinds[static_cast<int>(kind)] + std::to_string(index);
  };
  return buffers.empty() ? "nothing" : fmt::to_string(fmt::join(detail::each(buffers, name), ", "));
}

std::vector<std::string> details_of(const Plan& plan, const Step& step) {
  std::vector<std::string> lines = {fmt::format("reads {}; writes {}", places_of(plan, step.reads),
                                                places_of(plan, step.writes))};
  if (const Launch* launch = step.as<Launch>()) {
    for (std::size_t slot = 0; slot < launch->kernel.buffers.size(); ++slot) {
      lines[0] += fmt::format("{}b{}={}", slot == 0 ? "; " : " ", slot,
                              places_of(plan, {&launch->kernel.buffers[slot], 1}));
    }
    return detail::joined(lines, describe(launch->kernel, launch->schedule));
  }
  if (const Unrolled* own = step.as<Unrolled>())
    return detail::joined(lines, describe(*own->kernel));
  if (step.as<Copy>())
    lines[0] += "; does nothing if they are the same memory, as for a carry updated in place";
  if (const auto* call = step.as<runtime::Call>()) lines.push_back(describe(*call));
  if (const Loop* loop = step.as<Loop>()) {
    lines.push_back(loop->trips ? fmt::format("{} trips", *loop->trips)
                                : "trips while its first body gives true");
    for (const std::vector<int>& ring : loop->rings) {
      lines.push_back(fmt::format("carries {} trade places", fmt::join(ring, ", ")));
    }
  }
  if (step.is_run_by(Control::Runner::kThreads)) {
    lines.push_back(fmt::format(
        "each {} its own arena of {} bytes",
        step.as<Loop>()->has_block_for_each_trip ? "block has" : "thread has its own stack, and",
        step.bodies()[0].memory.arena_bytes));
  }
  return lines;
}

class Printer {
 public:
  explicit Printer(bool has_details) : has_details_(has_details) {}

  std::string print(const Plan& plan) && {
    add(plan, "");
    return fmt::format("{}kernels: {}\nplanned bytes: {}\n", text_, kernels_,
                       plan.memory.arena_bytes);
  }

 private:
  void add(const Plan& plan, const std::string& indent) {
    for (const Step& step : plan.steps) {
      if (plan.is_idle(step)) continue;
      if (step.as<Launch>() || step.as<Unrolled>()) ++kernels_;
      text_ += indent + headline(plan, step) + runner_of(step) + "\n";
      if (has_details_) {
        for (const std::string& line : details_of(plan, step))
          text_ += fmt::format("{}| {}\n", indent, line);
      }
      for (std::size_t i = 0; i < step.bodies().size(); ++i) {
        if (has_details_ && step.bodies().size() > 1)
          text_ += fmt::format("{}| body {}:\n", indent, i);
        add(step.bodies()[i], indent + "  ");
      }
    }
  }

  bool has_details_;
  std::string text_;
  int kernels_ = 0;
};

/// The line of the kernel's last operation.
Location location_of(const Kernel& kernel) {
  for (auto node = kernel.nodes.rbegin(); node != kernel.nodes.rend(); ++node) {
    if (node->location.line() != 0) return node->location;
  }
  return {};
}

std::vector<ir::Message> messages_of(const Step& step) {
  std::vector<ir::Message> messages;
  if (!is_communication(step)) return messages;
  const auto& group = std::get<runtime::Communication>(*step.as<runtime::Call>());
  for (const auto& [op, operand] : group.collectives) {
    ir::visit_textbook_messages(op, operand, step.site.location,
                                [&](const ir::Message& message) { messages.push_back(message); });
  }
  return messages;
}

}  // namespace

runtime::Activity activity_of(const Plan& plan, const Step& step) {
  const std::string name = headline(plan, step);
  if (const Launch* launch = step.as<Launch>())
    return {"kernel", name, location_of(launch->kernel)};
  if (step.as<Copy>()) return {"kernel", name, {}};
  if (step.as<Unrolled>()) return {"kernel", name, step.site.location};
  if (step.control()) return {"control", name, step.site.location};
  const auto* call = step.as<runtime::Call>();
  const bool is_collective =
      is_communication(step) || (call && std::holds_alternative<runtime::RankLookup>(*call));
  return {is_collective ? "collective" : "call", name, step.site.location, messages_of(step)};
}

std::string report(const Plan& plan) { return Printer(/*has_details=*/false).print(plan); }

std::string format_as(const Plan& plan) { return Printer(/*has_details=*/true).print(plan); }

}  // namespace weft::lowering
