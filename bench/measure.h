// How a side of the benchmarks times its workloads. measure.py is its twin, and has the protocol.
#pragma once

#include <string>
#include <vector>

#include "bench/workload.h"
#include "examples/common/command_line.h"

namespace bench {

class Side {
 public:
  /// Adds the protocol's flags to `command_line`.
  Side(std::vector<Workload> workloads, examples::CommandLine& command_line);
  Side(const Side&) = delete;

  /// The workloads that were named, or else those that are neither large nor the field's.
  std::vector<Workload> chosen() const;
  /// Does what the flags ask for.
  void run() const;

 private:
  void measure(const Workload& workload) const;
  void save(const Workload& workload, const Outcome& outcome) const;

  std::vector<Workload> workloads_;
  std::vector<std::string> names_;
  std::string save_folder_;
  double seconds_ = 0.4;
  bool lists_ = false;
  bool waits_ = false;
};

}  // namespace bench
