// Lists the devices that programs run on here.
#include <fmt/format.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"

int main(int argc, char** argv) {
  examples::CommandLine command_line("Lists the devices of this process, one on each line.");
  return command_line.run(argc, argv, [] {
    for (const weft::Device device : weft::local_devices()) {
      fmt::println("{}  {}", device, device.kind());
    }
  });
}
