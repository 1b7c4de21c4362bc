// Lists the processes and devices, and checks and times each collective on them. Run it first on a
// new machine.
#include "examples/common/devices.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <unistd.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/output.h"
#include "examples/common/progress_bar.h"

using namespace weft;
using examples::report;

namespace {

struct Options {
  int devices = examples::kAnyDeviceCount;
  int kibibytes = 4096, repeats = 10;
  bool only_list = false;
};

/// Each process knows only its own host and hardware, so the descriptions travel as bytes.
void list_all(const std::vector<Device>& devices) {
  constexpr int kLineLength = 256;
  std::array<char, 65> host{};
  gethostname(host.data(), host.size() - 1);
  std::vector<std::uint8_t> bytes;
  for (const Device device : devices) {
    std::string line = fmt::format("{}  {}  process {} on {}", device, device.kind(),
                                   device.process_index(), host.data());
    line.resize(kLineLength);
    bytes.insert(bytes.end(), line.begin(), line.end());
  }
  const Array lines = examples::all_rows(array(bytes, {-1, kLineLength}));
  report("processes: {}  devices: {}", process_count(), lines.shape(0));
  for (const Array& line : unstack(lines)) {
    const std::vector<std::uint8_t> letters = line.to_vector<std::uint8_t>();
    report("{}", std::string(letters.begin(), std::ranges::find(letters, 0)));
  }
}

/// Element `j` of what device `d` contributes. Sums of these are exact in f32.
double input(std::int64_t d, std::int64_t j) { return static_cast<double>(d + j % 1009 * 2); }

struct Collective {
  const char* name;
  std::function<Array(const Array&)> run;
  /// Element `j` of the result on device `d`.
  std::function<double(std::int64_t d, std::int64_t j)> expected;
  /// Whether the input is one part, so that the result is no larger than the others' inputs.
  bool takes_one_part = false;
};

/// The collectives among `n` devices, on vectors of `n` parts with `part` elements each.
std::vector<Collective> collectives(int n, std::int64_t part) {
  std::vector<std::pair<int, int>> ring;
  std::vector<int> reversed;
  for (int d = 0; d < n; ++d) {
    ring.emplace_back(d, (d + 1) % n);
    reversed.push_back(n - 1 - d);
  }
  const auto average = [=](std::int64_t j) { return (input(0, j) + input(n - 1, j)) / 2; };
  return {
      {"psum", [](Array x) { return psum(x, "i"); }, [=](auto, auto j) { return n * average(j); }},
      {"pmean", [](Array x) { return pmean(x, "i"); }, [=](auto, auto j) { return average(j); }},
      {"pmax", [](Array x) { return pmax(x, "i"); }, [=](auto, auto j) { return input(n - 1, j); }},
      {"pmin", [](Array x) { return pmin(x, "i"); }, [=](auto, auto j) { return input(0, j); }},
      {"ppermute", [=](Array x) { return ppermute(x, "i", ring); },
       [=](auto d, auto j) { return input((d + n - 1) % n, j); }},
      {"pshuffle", [=](Array x) { return pshuffle(x, "i", reversed); },
       [=](auto d, auto j) { return input(n - 1 - d, j); }},
      {"all_gather", [](Array x) { return all_gather(x, "i", {.tiled = true}); },
       [=](auto, auto j) { return input(j / part, j % part); }, true},
      {"psum_scatter", [](Array x) { return psum_scatter(x, "i", {.tiled = true}); },
       [=](auto d, auto j) { return n * average(d * part + j); }},
      {"all_to_all", [](Array x) { return all_to_all(x, "i", {.tiled = true}); },
       [=](auto d, auto j) { return input(j / part, d * part + j % part); }},
  };
}

/// The number along the axis of this process's first device.
std::int64_t first_row(std::int64_t own_rows) { return process_index() * own_rows; }

Array inputs(const std::vector<Device>& devices, std::int64_t length) {
  std::vector<float> values;
  for (int row = 0; row < std::ssize(devices); ++row) {
    const std::int64_t d = first_row(std::ssize(devices)) + row;
    for (std::int64_t j = 0; j < length; ++j) values.push_back(static_cast<float>(input(d, j)));
  }
  return shard(array(values), devices);
}

void check(const Collective& collective, const Array& results) {
  const std::vector<Array> rows = results.shards();
  for (int row = 0; row < std::ssize(rows); ++row) {
    const std::vector<float> values = rows[row].to_vector<float>();
    for (std::int64_t j = 0; j < std::ssize(values); ++j) {
      const double expected = collective.expected(first_row(std::ssize(rows)) + row, j);
      // A mean may multiply by a rounded reciprocal.
      if (std::abs(values[j] - expected) <= 2e-7 * expected) continue;
      throw std::runtime_error(fmt::format("{} is broken: element {} on {} is {}, and not {}",
                                           collective.name, j, results.devices()[row], values[j],
                                           expected));
    }
  }
}

/// The seconds that the fastest of some calls takes, after one that compiles.
double best_time(const std::function<Array()>& call, int repeats) {
  block_until_ready(call());
  std::chrono::duration<double> best(std::numeric_limits<double>::infinity());
  for (int i = 0; i < repeats; ++i) {
    const auto start = std::chrono::steady_clock::now();
    block_until_ready(call());
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

/// The seconds for a tiny message. A compiled loop of them hides the cost of starting a `pmap`.
double latency(const Collective& collective, const Array& tiny, int repeats) {
  constexpr int kTrips = 100;
  const auto trip = [&](const Array&, const Array& x) {
    return broadcast_to(collective.run(x)[0], x.shape());
  };
  const auto loop =
      pmap([&](Array x) { return fori_loop(0, kTrips, trip, x); }, {.axis_name = "i"});
  return best_time([&] { return loop(tiny); }, repeats) / kTrips;
}

void check_collectives(const std::vector<Device>& devices, const Options& options) {
  const int n = static_cast<int>(devices.size()) * process_count();
  const std::int64_t part = (std::int64_t{options.kibibytes} * 1024 / itemsize(f32) + n - 1) / n;
  const std::vector<Collective> all = collectives(n, part);
  if (n == 1) examples::note("one device, so nothing travels");
  if (devices[0].kind().find("simulated") != std::string::npos) {
    examples::note("these times are those of a simulator, not of a GPU");
  }
  report("\n{:<12}  {:<6}  {:>10}  {:>12}", "collective", "result", "latency", "bandwidth");
  examples::ProgressBar progress("collectives", std::ssize(all));
  for (const Collective& collective : all) {
    const int parts = collective.takes_one_part ? 1 : n;
    const Array large = inputs(devices, parts * part);
    const auto run = pmap(collective.run, {.axis_name = "i"});
    check(collective, run(large));
    const double seconds = best_time([&] { return run(large); }, options.repeats);
    const double delay = latency(collective, inputs(devices, parts), options.repeats);
    progress.erase();
    report("{:<12}  {:<6}  {:>7.1f} us  {:>7.3g} GB/s", collective.name, "ok", delay * 1e6,
           static_cast<double>(n * part * itemsize(f32)) / seconds / 1e9);
    progress.advance();
  }
}

void run(const Options& options) {
  const auto devices = examples::use_devices_or(options.devices, local_device_count());
  if (options.only_list) {
    for (const Device device : devices) fmt::println("{}  {}", device, device.kind());
    return;
  }
  list_all(devices);
  check_collectives(devices, options);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine flags("Lists the devices, and checks and times each collective on them.");
  flags.add("--devices", options.devices, 1, "How many devices of each process (default: all)");
  flags.add("--kib", options.kibibytes, 1,
            "The KiB on each device for the check and the bandwidth");
  flags.add("--repeats", options.repeats, 1, "How many timings to take the best of");
  flags.add_switch("--list", options.only_list, "Only list each process's own devices");
  return flags.run(argc, argv, [&] { run(options); });
}
