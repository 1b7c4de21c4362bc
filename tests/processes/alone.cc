// Work on one process, which must not load MPI whatever has started it. With an argument, it also
// asks which process it is.
#include <iostream>
#include <sstream>
#include <string>

#include "tests/support/files.h"
#include "weft/weft.h"

using namespace weft;

int main(int argc, char** /*argv*/) {
  set_cpu_device_count(2);
  const auto slope = jit(grad([](const Array& x) { return x * x; }));
  const auto total = pmap([](const Array& x) { return psum(x, "i"); },
                          {.axis_name = "i", .devices = local_devices()});
  const Array sums = total(shard(array({1, 2})));

  std::ostringstream line;
  line << slope(3.0).item<int>() << " " << sums[1].item<int>() << " on " << sums.devices()[1];
  if (argc > 1) line << " in " << process_index() << " of " << process_count();
  const bool has_mpi =
      weft::testing::read_file("/proc/self/maps").find("libmpi") != std::string::npos;
  std::cout << line.str() + (has_mpi ? " with" : " without") + " MPI\n";
}
