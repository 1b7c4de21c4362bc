// A job in which the GPU of process 1 never gets to its collective, although its host has queued
// it.
#include "weft/weft.h"

using namespace weft;

int main() {
  const auto f = [](Array step) {
    const auto is_short = [](Array k) { return k < 10; };
    return psum(while_loop(is_short, [&](Array k) { return k + step; }, step), "i");
  };
  pmap(f, {.axis_name = "i"})(array({1 - process_index()}));
}
