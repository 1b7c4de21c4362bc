// Three ways to sum an array over all ranks. Each is checked against `psum`, drawn, and costed on a
// model of a network, for more ranks than this machine has devices.
#include <bit>
#include <cmath>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <weft/weft.h>

#include "examples/common/command_line.h"
#include "examples/common/output.h"
#include "examples/common/plot.h"

using namespace weft;

namespace {

/// Each rank k sends `x` to `peer(k)`, if that is a rank. One that is sent nothing gets zeros.
Array send(const Array& x, const std::function<int(int)>& peer) {
  std::vector<std::pair<int, int>> routes;
  for (int k = 0, p = axis_size("i"); k < p; ++k) {
    if (const int to = peer(k); to >= 0 && to < p) routes.emplace_back(k, to);
  }
  return ppermute(x, "i", routes);
}
constexpr int kNobody = -1;

/// `x` as so many rows, with zeros at the end if they do not divide it.
Array in_rows(const Array& x, int rows) {
  return pad(x, {{0, (rows - x.size() % rows) % rows}}).reshape({rows, -1});
}

/// The sum of each chunk goes once round the ring to be made, and once more to be handed out.
Array ring(const Array& x) {
  const int p = axis_size("i");
  const auto step = [&](Array round, Array chunks) {
    const Array sent = (axis_index("i") - round) % p, filled = (sent - 1) % p;
    const Array received = send(chunks[sent], [&](int k) { return (k + 1) % p; });
    return chunks.at(filled).set(where(round < p - 1, chunks[filled] + received, received));
  };
  return ravel(fori_loop(0, 2 * (p - 1), step, in_rows(x, p)))[slice(x.size())];
}

/// Partners swap halves and sum them, the first `p` ranks do that again with less, and the partners
/// swap the results. `p` is a power of two.
Array halve_and_double(const Array& x, int p, int distance = 1) {
  if (distance == p) return x;
  const auto partner = [&](int k) { return k < p ? k ^ distance : kNobody; };
  const Array halves = in_rows(x, 2), own = floor_divide(axis_index("i"), distance) % 2;
  const Array done =
      halve_and_double(halves[own] + send(halves[1 - own], partner), p, 2 * distance);
  return ravel(halves.at(own).set(done).at(1 - own).set(send(done, partner)))[slice(x.size())];
}

/// The ranks beyond a power of two hand their arrays in, and get the sum back.
Array halving_doubling(const Array& x) {
  const int p = static_cast<int>(std::bit_floor<unsigned>(axis_size("i")));
  const Array sum = halve_and_double(x + send(x, [&](int k) { return k - p; }), p);
  return where(axis_index("i") < p, sum, send(sum, [&](int k) { return k + p; }));
}

/// Up a binomial tree to rank 0, and down again.
Array tree(const Array& x, int distance = 1) {
  if (distance >= axis_size("i")) return x;
  const auto up = [&](int k) { return k % (2 * distance) == distance ? k - distance : kNobody; };
  const auto down = [&](int k) { return k % (2 * distance) == 0 ? k + distance : kNobody; };
  const Array sum = tree(x + send(x, up), 2 * distance);
  return where(axis_index("i") % (2 * distance) == 0, sum, send(sum, down));
}

struct Algorithm {
  std::string name;
  Array (*sum)(const Array&);
};
const std::vector<Algorithm> kAlgorithms = {{"ring", ring},
                                            {"halving-doubling", halving_doubling},
                                            {"tree", [](const Array& x) { return tree(x); }}};

/// The rows of a named `vmap` stand for ranks, so this needs no devices.
MessageLog messages_of(const Algorithm& algorithm, int ranks, int floats) {
  return record_messages(vmap(algorithm.sum, {.axis_name = "i"}), zeros({ranks, floats}));
}

void check_and_draw(int ranks, const std::filesystem::path& folder) {
  const auto reference = [](const Array& x) { return psum(x, "i"); };
  for (const Algorithm& algorithm : kAlgorithms) {
    check_collective(algorithm.sum, reference, zeros({10}), {.axis_name = "i"});
    const MessageLog log = messages_of(algorithm, ranks, 1024);
    log.save_svg(folder / (algorithm.name + ".svg"));
    examples::report("{:<17} equals psum  {:>4} rounds  {:>5} messages  {:>7} bytes",
                     algorithm.name, log.rounds(), log.messages().size(), log.bytes());
  }
}

/// A larger array takes as long as this one with less bandwidth, so one log serves all sizes.
examples::Curve predicted(const Algorithm& algorithm, int ranks, MessageLog::Network network) {
  const MessageLog log = messages_of(algorithm, ranks, ranks);
  const double bandwidth = network.bandwidth, logged_bytes = 4.0 * ranks;
  examples::Curve curve{.label = algorithm.name};
  for (int exponent = 2; exponent <= 10; ++exponent) {
    const double bytes = std::pow(10, exponent);
    network.bandwidth = bandwidth * logged_bytes / bytes;
    curve.x.push_back(bytes);
    curve.y.push_back(log.predict(network));
  }
  return curve;
}

Topology topology_named(const std::string& name, int ranks) {
  const int side = static_cast<int>(std::sqrt(ranks));
  if (name == "ring") return Topology::ring();
  if (name == "torus") return Topology::torus({side, side});
  if (name == "nodes") return Topology::nodes(8, {.latency = 2e-7, .bandwidth = 1e11});
  return Topology::fully_connected();
}

void plot_times(MessageLog::Network network, const std::string& topology, int most_ranks,
                const std::filesystem::path& folder) {
  std::vector<examples::Panel> panels;
  examples::report("\nranks  {:<17} {:>12} {:>12}", "predicted seconds", "1 kB", "1 GB");
  for (int ranks = 4; ranks <= most_ranks; ranks *= 4) {
    network.topology = topology_named(topology, ranks);
    examples::Panel panel{.title = fmt::format("{} ranks, {}", ranks, topology),
                          .x_label = "bytes on each rank",
                          .y_label = "predicted seconds",
                          .is_log_log = true};
    for (const Algorithm& algorithm : kAlgorithms) {
      const auto& curve = panel.curves.emplace_back(predicted(algorithm, ranks, network));
      examples::report("{:>5}  {:<17} {:>12.3e} {:>12.3e}", ranks, curve.label, curve.y[1],
                       curve.y[7]);
    }
    panels.push_back(std::move(panel));
  }
  examples::save_plot(folder / "times.svg", panels, 3);
}

}  // namespace

int main(int argc, char** argv) {
  int ranks = 8, most_ranks = 1024;
  std::string folder = "allreduce", topology = "torus";
  MessageLog::Network network;
  examples::CommandLine command_line("Checks, draws and costs three algorithms for an all-reduce.");
  command_line.add("--ranks", ranks, 1, "How many ranks the pictures of messages have");
  command_line.add("--most-ranks", most_ranks, 4, "Times are plotted for 4, 16, ... up to this");
  command_line.add_choice("--topology", topology, {"full", "ring", "torus", "nodes"},
                          "The network");
  command_line.add("--latency", network.latency, "Of a link, in seconds");
  command_line.add("--bandwidth", network.bandwidth, "Of a link, in bytes per second");
  command_line.add("--output", folder, "DIR", "The folder for the pictures");
  return command_line.run(argc, argv, [&] {
    if (process_index() != 0) return;
    std::filesystem::create_directories(folder);
    check_and_draw(ranks, folder);
    plot_times(network, topology, most_ranks, folder);
    examples::report("wrote the pictures to {}", folder);
  });
}
