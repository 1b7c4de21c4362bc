#include "weft/runtime/device.h"

namespace weft {

int process_index() { return 0; }
int process_count() { return 1; }
void barrier(Location /*location*/) {}

}  // namespace weft
