// How Weft's costs grow with the length of a program, the size of its data and the number of calls.
#pragma once

namespace bench {

/// Prints Markdown tables with each cost at a small and at a large size.
void print_scaling();

}  // namespace bench
