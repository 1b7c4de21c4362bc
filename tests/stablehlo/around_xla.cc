// Weft's side of check.sh. For each case, `around_xla write FOLDER` saves NAME.mlir and the bytes
// of the inputs as NAME.in. `around_xla compare FOLDER` reads those of the results from NAME.out.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <string>

#include "tests/stablehlo/cases.h"
#include "weft/core/execute/executable.h"

namespace weft::testing {
namespace {

constexpr std::uint64_t kDefaultSeeds = 15;

Fault write_case(const ExportCase& subject, const std::string& stem) {
  std::filesystem::remove(stem + ".out");
  std::ofstream(stem + ".mlir") << detail::stablehlo_of(subject.program, subject.target);
  std::ofstream inputs(stem + ".in", std::ios::binary);
  for (const Array& x : subject.inputs) {
    inputs.write(static_cast<const char*>(detail::host_data(x).get()), x.type().bytes());
  }
  return inputs.flush() ? Fault() : "cannot write " + stem + ".in";
}

Fault compare_results(const ExportCase& subject, const std::string& stem) {
  std::ifstream file(stem + ".out", std::ios::binary);
  std::vector<Array> results;
  for (const Array& like : subject.expected) {
    std::string bytes(like.type().bytes(), '\0');
    file.read(bytes.data(), std::ssize(bytes));
    results.push_back(detail::copy_from_host(like.type(), bytes.data()));
  }
  if (!file || file.peek() != EOF) return "the results are missing, or have other sizes";
  return fault_in(results, subject);
}

/// WEFT_SEEDS selects random programs alone.
int for_each_case(decltype(write_case)* step, const std::filesystem::path& folder) {
  int count = 0, faults = 0;
  const auto take = [&](const ExportCase& subject) {
    ++count;
    if (const Fault fault = step(subject, folder / subject.name)) {
      std::cout << subject.name << ": " << *fault << '\n';
      ++faults;
    }
  };
  if (!std::getenv("WEFT_SEEDS")) {
    for (const ExportCase& subject : elementwise_cases()) take(subject);
    for (const ExportCase& subject : edge_cases()) take(subject);
  }
  const auto [first, last] = seed_range(kDefaultSeeds);
  for (std::uint64_t seed = first; seed < last; ++seed) take(random_case(seed));
  std::cout << count << " cases, " << faults << " with faults\n";
  return faults > 0 || count == 0 ? 1 : 0;
}

}  // namespace
}  // namespace weft::testing

int main(int argc, char** argv) {
  using namespace weft::testing;
  const std::string mode = argc == 3 ? argv[1] : "";
  if (mode != "write" && mode != "compare") {
    std::cerr << "usage: around_xla write|compare FOLDER\n";
    return 2;
  }
  return for_each_case(mode == "write" ? write_case : compare_results, argv[2]);
}
