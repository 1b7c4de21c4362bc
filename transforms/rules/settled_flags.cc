#include "weft/transforms/rules/settled_flags.h"

#include "weft/ir/analysis/fingerprint.h"

namespace weft::detail {

SettledFlags::SettledFlags(std::string transformation, const ir::Op& op, Mask given)
    : given_(std::move(given)) {
  if (table_.is_outermost()) return;
  outcomes_ = &(*table_)[std::move(transformation) + '\0' + ir::loose_fingerprint(op)];
}

Mask SettledFlags::recalled(Mask flags) const {
  if (!outcomes_) return flags;
  for (const auto& [given, settled] : *outcomes_) {
    if (either(given_, given) == given_) flags = either(std::move(flags), settled);
  }
  return flags;
}

void SettledFlags::remember(const Mask& settled) const {
  if (outcomes_ && recalled(Mask(settled.size())) != settled)
    outcomes_->push_back({given_, settled});
}

std::string transposition_with(const Mask& present) {
  std::string name = "transpose ";
  for (const bool flag : present) name += flag ? '1' : '0';
  return name;
}

}  // namespace weft::detail
