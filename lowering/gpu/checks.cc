#include "weft/lowering/gpu/checks.h"

#include <algorithm>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/check_message.h"

namespace weft::lowering {
namespace {

std::vector<ir::Type> value_types(const Step& check) {
  return detail::from(std::get<runtime::HostOperation>(*check.as<runtime::Call>()).operands, 1);
}

}  // namespace

void throw_if_failed(std::span<const Step* const> checks, const FailureReader& read) {
  std::int32_t number = 0;
  read(&number, 0, sizeof number);
  if (number == 0) return;
  const Step& failed = *checks[number - 1];
  std::vector<ir::Scalar> values;
  for (const ir::Type& type : value_types(failed)) {
    ir::Scalar& value = values.emplace_back(ir::Scalar{type.dtype, 0});
    read(&value.bits, kFailureWordBytes * std::ssize(values), itemsize(type.dtype));
  }
  const detail::SiteScope site(failed.site);
  detail::fail("{}", ir::message_with(*check_of(failed), values));
}

std::vector<const Step*> checks_in(Series steps) {
  std::vector<const Step*> checks;
  for (const Step& step : steps) {
    if (check_of(step)) checks.push_back(&step);
    for (const Plan& body : step.bodies()) checks = detail::joined(checks, checks_in(body.steps));
  }
  return checks;
}

// Rows may fail different checks, and a maximum does not depend on which came first. But values
// must come from one thread, so a check that has some reports only if it is the first to fail.
void KernelChecks::emit(const Step& check, Value holds, std::span<const Pointer> values) const {
  Builder& builder = *holds.builder;
  const auto number =
      static_cast<std::int32_t>(std::ranges::find(steps, &check) - steps.begin() + 1);
  const auto copy_values = [&] {
    const std::vector<ir::Type> types = value_types(check);
    for (std::size_t i = 0; i < types.size(); ++i) {
      const DType dtype = types[i].dtype;
      const std::int64_t offset = kFailureWordBytes * static_cast<std::int64_t>(i + 1);
      builder.store(failure, builder.index(offset / itemsize(dtype)),
                    builder.load(values[i], builder.index(0), dtype));
    }
  };
  builder.if_then(rarely(~holds), [&] {
    const Value own = builder.constant(ir::Scalar::of(number));
    if (values.empty()) {
      builder.atomic_update(Builder::Atomic::kMax, failure, builder.index(0), own);
    } else {
      const Value zero = builder.constant(ir::Scalar::of(std::int32_t{0}));
      builder.if_then(builder.compare_and_swap(failure, builder.index(0), zero, own) == zero,
                      copy_values);
    }
    builder.end_thread();
  });
}

}  // namespace weft::lowering
