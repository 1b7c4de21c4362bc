// A job in which process 1 has the mishap that the argument names. The others wait for it in a
// pmap.
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>

#include <unistd.h>

#include "tests/support/callback.h"
#include "tests/support/files.h"

using namespace weft;

namespace {

void suffer(std::string_view mishap) {
  if (mishap.starts_with("throws")) throw std::runtime_error("a mishap");
  if (mishap.starts_with("exits")) std::exit(mishap == "exits_with_3" ? 3 : 0);
  if (mishap == "is_killed") std::raise(SIGKILL);
  while (mishap.starts_with("stalls")) pause();
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string_view mishap = argv[1];
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  if (rank == nullptr) rank = std::getenv("PMI_RANK");
  if (mishap.ends_with("_at_once") && rank != nullptr) {
    if (rank == std::string("1")) suffer(mishap);
    sleep(1);
  }

  set_cpu_device_count(2);
  const bool is_inside = mishap.ends_with("_in_pmap");
  if (process_index() == 1 && !is_inside) suffer(mishap);
  const auto f = [&](const Array& x) {
    weft::testing::call_back(axis_index("i"), [&](int device) {
      if (device == 3 && is_inside) suffer(mishap);
    });
    return psum(x, "i");
  };
  pmap(f, {.axis_name = "i"})(ones({2}));
  barrier();

  const bool has_mpi =
      weft::testing::read_file("/proc/self/maps").find("libmpi") != std::string::npos;
  std::cout << "process " + std::to_string(process_index()) + " of " +
                   std::to_string(process_count()) + " has survived " +
                   (has_mpi ? "with" : "without") + " MPI\n";
}
