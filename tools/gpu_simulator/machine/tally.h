// The counters behind counters.h.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/gpu_simulator/counters.h"

namespace gpu_simulator {

struct Tally {
  WeftSimTotals totals = {};
  /// Names are never removed, because launches point to them.
  std::map<std::string, WeftSimCost> by_kernel;
  std::vector<WeftSimLaunch> launches;
  std::vector<WeftSimSend> sends;

  void add(WeftSimLaunch launch);
  void add(WeftSimSend send);
  void reset();
  std::string table() const;
};

Tally& tally();

}  // namespace gpu_simulator
