#include "weft/lowering/plan/plan.h"

namespace weft::lowering {
namespace {

void number_from(Plan& plan, int& next) {
  for (Step& step : plan.steps) {
    step.number = next++;
    if (Control* control = step.control()) {
      for (Plan& body : control->bodies) number_from(body, next);
    }
  }
}

}  // namespace

std::string Launch::fingerprint() const {
  std::string bytes = kernel.fingerprint() + (schedule.is_parallel ? "parallel" : "");
  for (const std::string& line : describe(kernel, schedule)) bytes += line;
  return bytes;
}

const Control* Step::control() const {
  if (const Loop* loop = as<Loop>()) return loop;
  return as<Branch>();
}

Control* Step::control() {
  if (Loop* loop = as<Loop>()) return loop;
  return as<Branch>();
}

std::span<const Plan> Step::bodies() const {
  return control() ? control()->bodies : std::span<const Plan>();
}

BufferId Plan::add_buffer(const ir::Type& type) {
  types.push_back(type);
  return static_cast<BufferId>(types.size()) - 1;
}

bool Plan::is_idle(const Step& step) const {
  return step.as<Copy>() && memory.places[step.reads[0]] == memory.places[step.writes[0]];
}

void number_steps(Plan& plan) {
  int next = 0;
  number_from(plan, next);
}

int count_steps(const Plan& plan) {
  auto count = static_cast<int>(plan.steps.size());
  for (const Step& step : plan.steps) {
    for (const Plan& body : step.bodies()) count += count_steps(body);
  }
  return count;
}

}  // namespace weft::lowering
