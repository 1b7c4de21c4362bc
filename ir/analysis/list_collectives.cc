#include "weft/ir/analysis/list_collectives.h"

#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "weft/ir/analysis/kinds.h"

namespace weft::ir {
namespace {

/// How often an equation runs.
struct Frequency {
  std::int64_t times;
  /// What ends its reason if that is not known.
  const char* condition = "";

  Frequency inside(const Op& op) const {
    if (op.is(kWhile)) return {times, ", in each trip of a while loop"};
    if (op.is(kCond) && *condition == '\0') return {times, ", if its branch is taken"};
    Frequency inner = *this;
    if (op.is(kScan) && __builtin_mul_overflow(times, op.as<Scan>().length, &inner.times)) {
      inner.times = std::numeric_limits<std::int64_t>::max();
    }
    return inner;
  }
};

void add_collectives(const Program& program, const Reasons& reasons, Frequency frequency,
                     std::vector<PlannedCollective>& list) {
  if (frequency.times == 0) return;
  for (const auto& [op, inputs, outputs, location] : program.equations()) {
    if (communicates(op)) {
      list.push_back({std::string(op.name()), program.type(outputs[0]).bytes(), frequency.times,
                      location, op.as<Collective>().axes, reasons.of(op) + frequency.condition});
    }
    for (const Program& nested : op.programs()) {
      add_collectives(nested, reasons, frequency.inside(op), list);
    }
  }
}

}  // namespace

void Reasons::add(const Op& op, std::string reason) {
  entries_.emplace(&op.as<Collective>(), std::pair(op, std::move(reason)));
}

std::string Reasons::of(const Op& op) const {
  const auto found = entries_.find(&op.as<Collective>());
  return found == entries_.end() ? "the program calls it" : found->second.second;
}

std::vector<PlannedCollective> list_collectives(const Program& program, const Reasons& reasons,
                                                std::int64_t times) {
  std::vector<PlannedCollective> list;
  add_collectives(program, reasons, {times}, list);
  return list;
}

std::string report_of(const std::vector<PlannedCollective>& collectives) {
  std::string text = collectives.empty() ? "" : "collectives:\n";
  for (const auto& [name, bytes, count, location, axes, reason] : collectives) {
    text +=
        fmt::format("  {} over {} of {} bytes, {}, for {}:{}: {}\n", name, fmt::join(axes, ", "),
                    bytes, count == 1 ? "once" : fmt::format("{} times", count),
                    location.file_name(), location.line(), reason);
  }
  return text;
}

}  // namespace weft::ir
