#include "weft/ir/partition/halos.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"

namespace weft::ir::partition {
namespace {

/// In order, with those that touch made one.
std::vector<Range> joined_ranges(std::vector<Range> ranges) {
  std::erase(ranges, Range());
  std::ranges::sort(ranges, {}, &Range::first);
  std::vector<Range> joined;
  for (const Range range : ranges) {
    if (joined.empty() || joined.back().end < range.first) joined.emplace_back();
    joined.back() = hull(joined.back(), range);
  }
  return joined;
}

}  // namespace

Halos::Halos(const Type& type, int axis, const std::vector<const Rows*>& windows)
    : type_(type), axis_(axis), blocks_(blocks_of(type.shape[axis], windows[0]->devices())) {
  std::vector<Message> messages;
  for (int device = 0; device < blocks_.devices(); ++device) {
    for (const Message& message : messages_for(device, windows)) messages.push_back(message);
  }
  // Messages that are alike come together, so that a round is one shift around the ring of the
  // devices that have rows.
  const std::int64_t ring = ceil_div(type.shape[axis], blocks_.count);
  std::ranges::stable_sort(messages, {}, [&](const Message& message) {
    const auto& [source, destination, rows] = message;
    return std::tuple(-rows.size(), (destination - source + ring) % ring,
                      rows.first - blocks_.starts[source]);
  });
  for (const Message& message : messages) add_to_a_round(message);
}

std::vector<Halos::Message> Halos::messages_for(int destination,
                                                const std::vector<const Rows*>& windows) const {
  std::vector<Message> messages;
  const auto needed = [&](const Rows* rows) { return rows->needed[destination]; };
  for (const Range range : joined_ranges(detail::each(windows, needed))) {
    const auto last = static_cast<int>((range.end - 1) / blocks_.count);
    for (auto source = static_cast<int>(range.first / blocks_.count); source <= last; ++source) {
      if (source == destination) continue;
      messages.push_back({source, destination, intersection(range, blocks_.needed[source])});
    }
  }
  return messages;
}

void Halos::add_to_a_round(const Message& message) {
  auto round = std::ranges::find_if(rounds_, [&](const Round& other) {
    return !other.sends[message.source] && !other.receives[message.destination];
  });
  if (round == rounds_.end()) {
    const std::vector<bool> nobody(blocks_.devices());
    round = rounds_.insert(round, {{}, nobody, nobody, message.rows.size()});
  }
  round->messages.push_back(message);
  round->sends[message.source] = round->receives[message.destination] = true;
}

std::int64_t Halos::first_row(const Message& message, const Round& round) const {
  return std::min(message.rows.first, blocks_.starts[message.source] + blocks_.count - round.count);
}

Var Halos::send(DeviceCode& code, Var block, const Round& round) const {
  Table starts(code.devices());
  std::vector<Dims> pairs;
  for (const Message& message : round.messages) {
    starts[message.source] = first_row(message, round) - blocks_.starts[message.source];
    pairs.push_back({message.source, message.destination});
  }
  std::ranges::sort(pairs, {}, [](const Dims& pair) { return pair[0]; });
  return code.collective(kPpermute, code.window(block, axis_, starts, round.count),
                         fmt::format("a halo of {} along axis {} of {}", round.count, axis_, type_),
                         std::move(pairs));
}

Var Halos::window(DeviceCode& code, Var block, const Rows& rows) {
  const auto take = [&](Source& source, int device, Range held, std::int64_t first) {
    source.fills[device] = intersection(held, rows.needed[device]) - rows.starts[device];
    source.starts[device] = rows.starts[device] - first;
  };
  const Source unused{block, std::vector<Range>(code.devices()), rows.starts};
  std::vector<Source> sources = {unused};
  for (int device = 0; device < code.devices(); ++device) {
    take(sources[0], device, blocks_.needed[device], blocks_.starts[device]);
  }
  for (Round& round : rounds_) {
    Source halo = unused;
    for (const Message& message : round.messages) {
      take(halo, message.destination, message.rows, first_row(message, round));
    }
    if (halo.fills == unused.fills) continue;
    if (!round.received) round.received = send(code, block, round);
    halo.array = *round.received;
    sources.push_back(std::move(halo));
  }
  return code.assemble(Form::of(axis_, rows).share_of(type_), axis_, sources);
}

}  // namespace weft::ir::partition
