#include "weft/ir/messages/textbook.h"

#include <algorithm>
#include <array>
#include <ostream>

#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

using Algorithm = Message::Algorithm;

Algorithm algorithm_of(const Op& collective) {
  if (collective.is(kPpermute)) return Algorithm::kPermute;
  if (collective.is(kAllToAll)) return Algorithm::kPairwiseAllToAll;
  if (collective.is(kAllGather)) return Algorithm::kRingAllGather;
  return collective.is(kPsumScatter) ? Algorithm::kRingReduceScatter : Algorithm::kRingAllReduce;
}

struct Route {
  int from, to;
};

/// Who passes a chunk to whom in a round, as positions in the group, which wrap. On a ring, the sum
/// of chunk c sets out from c + 1 so as to be complete at c, and is handed round from there.
Route route_of(Algorithm algorithm, int chunk, int round) {
  if (algorithm == Algorithm::kPairwiseAllToAll) return {chunk, chunk + round + 1};
  const int from = chunk + round + (algorithm == Algorithm::kRingAllGather ? 0 : 1);
  return {from, from + 1};
}

}  // namespace

void visit_textbook_messages(const Op& collective, const Type& operand, Location location,
                             const MessageVisitor& visit) {
  const Algorithm algorithm = algorithm_of(collective);
  const auto send = [&](std::int64_t from, std::int64_t to, int round, std::int64_t elements) {
    if (from == to || elements == 0) return;
    visit({static_cast<int>(from), static_cast<int>(to), round, algorithm,
           elements * itemsize(operand.dtype), location});
  };
  const auto& params = collective.as<Collective>();
  if (algorithm == Algorithm::kPermute) {
    for (const Dims& pair : params.groups) send(pair[0], pair[1], 0, operand.size());
    return;
  }

  const auto size = static_cast<int>(params.size);
  const std::vector<Dims> groups =
      params.groups.empty() ? std::vector{Dims::range(0, size)} : params.groups;
  const std::int64_t whole = operand.size() * (algorithm == Algorithm::kRingAllGather ? size : 1);
  const int rounds = (size - 1) * (algorithm == Algorithm::kRingAllReduce ? 2 : 1);
  for (int round = 0; round < rounds; ++round) {
    for (const Dims& group : groups) {
      for (int chunk = 0; chunk < std::min<std::int64_t>(size, whole); ++chunk) {
        const auto [from, to] = route_of(algorithm, chunk, round);
        send(group[from % size], group[to % size], round, whole / size + (chunk < whole % size));
      }
    }
  }
}

std::string format_as(Algorithm algorithm) {
  constexpr std::array kNames = {"ppermute", "ring all-reduce", "ring reduce-scatter",
                                 "ring all-gather", "pairwise all-to-all"};
  return kNames.at(static_cast<std::size_t>(algorithm));
}

std::ostream& operator<<(std::ostream& out, Algorithm algorithm) {
  return out << format_as(algorithm);
}

}  // namespace weft::ir
