// Costs that must not grow faster than the work.
#pragma once

namespace bench {

/// Prints a Markdown table of times and peak memory at a size and at ten times that size. Each is
/// measured in a child process, so this one must not have used Weft's threads or GPUs yet.
void print_tenfold_costs();

}  // namespace bench
