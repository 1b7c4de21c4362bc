// The shape of each of a model's arrays, and how it is split over devices. This is all that
// --shard changes: `jit` works out the rest.
//
// The first product of a pair is split by its columns, and the second by its rows. So each device
// has some of the heads and some of the hidden units, and only activations travel.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "examples/gpt2/model.h"

namespace examples::gpt2 {

/// A line of devices. With none, the arrays stay whole.
using Shards = std::optional<weft::Mesh>;

/// The mesh of `count` devices in each process.
Shards use_shards(int count);

/// Placeholders, which take no memory, for the weights to be loaded into.
Gpt blank_model(const Config& config, const Shards& shards);

/// Room for one sequence of `length` tokens.
Cache blank_cache(const Config& config, std::int64_t length, const Shards& shards);

/// Prints what travels in one step. Collectives that the layers repeat share a line.
void report_plan(const char* step, const std::vector<weft::PlannedCollective>& plan);

}  // namespace examples::gpt2
