// Wolfram's Rule 30 on a ring of cells. Each device holds one arc of the ring, and at every step
// passes its two end cells to its neighbours. With --automatic, Weft works that out by itself.
#include <string>
#include <utility>
#include <vector>

#include <fmt/base.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/devices.h"

using namespace weft;

namespace {

/// Sends `cells` to the device that is `distance` further round the ring.
Array send(const Array& cells, int distance) {
  const int count = axis_size("ring");
  std::vector<std::pair<int, int>> routes;
  for (int from = 0; from < count; ++from) {
    routes.emplace_back(from, (from + distance + count) % count);
  }
  return ppermute(cells, "ring", routes);
}

/// The next generation of one device's cells.
Array step(const Array& cells) {
  const Array left_halo = send(cells[slice(-1, none)], +1);
  const Array right_halo = send(cells[slice(0, 1)], -1);
  const Array padded = concatenate({left_halo, cells, right_halo});
  return padded[slice(0, -2)] ^ (cells | padded[slice(2, none)]);
}

Array whole_ring(const Array& cells) { return all_gather(cells, "ring"); }

/// Every process has the whole ring, and the first prints it.
void print(const Array& cells) {
  if (process_index() != 0) return;
  std::string line;
  for (const bool alive : cells.to_vector<bool>()) line += alive ? '*' : ' ';
  fmt::println("{}", line);
}

/// Draws the messages of one step, if a file is named.
void draw(const auto& one_step, const Array& cells, const std::string& file) {
  if (file.empty()) return;
  const MessageLog log = record_messages(one_step, cells);
  if (process_index() == 0) log.save_svg(file);
}

void run(const std::vector<Device>& devices, int width, int steps, const std::string& picture) {
  const auto step_everywhere = pmap(step, {.axis_name = "ring"});
  const auto collect = pmap(whole_ring, {.axis_name = "ring", .out_axes = none});
  Array cells = shard(examples::own_rows(arange(width) == width / 2), devices);
  draw(step_everywhere, cells, picture);
  print(collect(cells));
  for (int i = 0; i < steps; ++i) {
    cells = step_everywhere(cells);
    print(collect(cells));
  }
}

/// The same, written for the whole ring. Only `device_put` and `reshard` know of the devices.
void run_automatically(const Mesh& mesh, int width, int steps, const std::string& picture) {
  const auto next = jit([](Array cells) { return roll(cells, 1) ^ (cells | roll(cells, -1)); });
  const Sharding arcs(mesh, {"ring"}), whole(mesh, {});
  Array cells = device_put(arange(width) == width / 2, arcs);
  draw(next, cells, picture);
  print(reshard(cells, whole));
  for (int i = 0; i < steps; ++i) {
    cells = next(cells);
    print(reshard(cells, whole));
  }
}

}  // namespace

int main(int argc, char** argv) {
  int device_count = examples::kAnyDeviceCount, width = 40, steps = 20;
  bool automatic = false;
  std::string picture;
  examples::CommandLine command_line("Runs Rule 30 on a ring of cells that is split over devices.");
  command_line.add("--devices", device_count, 1, "How many devices of each process share the ring");
  command_line.add("--width", width, 1, "How many cells the ring has");
  command_line.add("--steps", steps, 0, "How many generations follow the first");
  command_line.add_switch("--automatic", automatic, "Write no collectives, and take any --width");
  command_line.add("--draw", picture, "FILE", "Draw the halo exchange of one step, as SVG");
  return command_line.run(argc, argv, [&] {
    if (automatic)
      return run_automatically(examples::line_of(examples::use_any_devices(device_count), "ring"),
                               width, steps, picture);
    run(examples::use_devices(device_count, width, "--width"), width, steps, picture);
  });
}
