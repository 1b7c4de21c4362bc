#include "examples/gpt2/layout.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "examples/common/devices.h"
#include "examples/common/output.h"

namespace examples::gpt2 {
namespace {

using namespace weft;
using Splits = std::vector<Sharding::Split>;

constexpr const char* kAxis = "model";

Array placed(const Array& x, const Shards& shards, Splits splits) {
  return shards ? device_put(x, Sharding(*shards, std::move(splits))) : x;
}

}  // namespace

Shards use_shards(int count) {
  const std::vector<Device> devices = use_devices_or(count, count, "--shard");
  return count * process_count() == 1 ? Shards() : line_of(devices, kAxis);
}

Gpt blank_model(const Config& config, const Shards& shards) {
  const auto blank = [&](const Shape& shape, Splits splits = {}) {
    return placed(eval_shape([&] { return zeros(shape); }), shards, std::move(splits));
  };
  const int width = config.width;
  const auto norm = [&] { return Affine{blank({width}), blank({width})}; };
  const auto widen = [&](int to) {
    return Affine{blank({width, to}, {none, kAxis}), blank({to}, {kAxis})};
  };
  const auto narrow = [&](int from) {
    return Affine{blank({from, width}, {kAxis}), blank({width})};
  };
  const auto vocabulary = [&] { return Embedding{blank({config.vocabulary, width}, {kAxis})}; };

  Gpt gpt{config, vocabulary(), {blank({config.positions, width})}, {}, norm(), {}};
  for (int depth = 0; depth < config.layers; ++depth) {
    gpt.h.push_back({.ln_1 = norm(),
                     .ln_2 = norm(),
                     .attn = {widen(3 * width), narrow(width)},
                     .mlp = {widen(config.hidden_width), narrow(config.hidden_width)}});
  }
  if (!config.is_tied) gpt.lm_head = vocabulary();
  return gpt;
}

Cache blank_cache(const Config& config, std::int64_t length, const Shards& shards) {
  const auto blank = [&] {
    return placed(zeros({1, length, config.heads, config.width / config.heads}).astype(f32), shards,
                  {none, none, kAxis});
  };
  Cache cache;
  for (int depth = 0; depth < config.layers; ++depth) cache.push_back({blank(), blank()});
  return cache;
}

void report_plan(const char* step, const std::vector<PlannedCollective>& plan) {
  const auto key_of = [](const PlannedCollective& c) {
    return std::tuple(c.name, c.bytes, c.location.line(), c.reason);
  };
  std::vector<PlannedCollective> lines;
  for (const PlannedCollective& each : plan) {
    const auto same = std::ranges::find(lines, key_of(each), key_of);
    same == lines.end() ? lines.push_back(each) : void(same->count += each.count);
  }
  report("the plan of {}:{}", step, plan.empty() ? " nothing travels" : "");
  for (const PlannedCollective& line : lines) {
    report("{:4} x {} of {} bytes, for {}:{}: {}", line.count, line.name, line.bytes,
           line.location.file_name(), line.location.line(), line.reason);
  }
}

}  // namespace examples::gpt2
