#include "weft/transforms/rules.h"

#include "weft/transforms/rules/families.h"

namespace weft::detail {

const Rules& rules() {
  static const Rules kRules = [] {
    Rules all;
    return all;
  }();
  return kRules;
}

}  // namespace weft::detail
