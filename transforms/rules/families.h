// Each file in this folder adds the rules of one family of primitives. Internal.
#pragma once

#include "weft/transforms/rules/tables.h"

namespace weft::detail {

void add_elementwise_rules(Rules& rules);
void add_shape_rules(Rules& rules);
void add_reduce_rules(Rules& rules);
void add_index_rules(Rules& rules);
void add_dot_rules(Rules& rules);
void add_window_rules(Rules& rules);
void add_host_rules(Rules& rules);
void add_fourier_rules(Rules& rules);
void add_call_rules(Rules& rules);
void add_pmap_rules(Rules& rules);
void add_collective_rules(Rules& rules);
void add_cond_rules(Rules& rules);
void add_scan_rules(Rules& rules);
void add_while_rules(Rules& rules);
void add_active_rows_rules(Rules& rules);
void add_custom_derivative_rules(Rules& rules);
void add_solve_rules(Rules& rules);
void add_factorisation_rules(Rules& rules);

}  // namespace weft::detail
