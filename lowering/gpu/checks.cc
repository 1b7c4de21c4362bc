#include "weft/lowering/gpu/checks.h"

#include <algorithm>

#include "weft/base/lists.h"

namespace weft::lowering {

std::vector<const Step*> checks_in(Series steps) {
  std::vector<const Step*> checks;
  for (const Step& step : steps) {
    if (check_of(step)) checks.push_back(&step);
    for (const Plan& body : step.bodies()) checks = detail::joined(checks, checks_in(body.steps));
  }
  return checks;
}

// Rows may fail different checks, and a maximum does not depend on which came first.
void KernelChecks::emit(const Step& check, Value holds) const {
  Builder& builder = *holds.builder;
  const auto number =
      static_cast<std::int32_t>(std::ranges::find(steps, &check) - steps.begin() + 1);
  builder.if_then(rarely(~holds), [&] {
    builder.atomic_update(Builder::Atomic::kMax, failure, builder.index(0),
                          builder.constant(ir::Scalar::of(number)));
    builder.end_thread();
  });
}

}  // namespace weft::lowering
