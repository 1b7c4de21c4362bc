#include "weft/transforms/rules/tables.h"

#include "weft/transforms/rules/families.h"

namespace weft::detail {

const Rules& rules() {
  static const Rules kRules = [] {
    Rules all;
    add_elementwise_rules(all);
    add_shape_rules(all);
    add_reduce_rules(all);
    add_index_rules(all);
    add_dot_rules(all);
    add_window_rules(all);
    add_host_rules(all);
    add_fourier_rules(all);
    add_call_rules(all);
    add_pmap_rules(all);
    add_collective_rules(all);
    add_cond_rules(all);
    add_scan_rules(all);
    add_while_rules(all);
    add_active_rows_rules(all);
    add_custom_derivative_rules(all);
    add_solve_rules(all);
    add_factorisation_rules(all);
    return all;
  }();
  return kRules;
}

}  // namespace weft::detail
