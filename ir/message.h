// One entry of `MessageLog::messages()`.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "weft/base/error.h"

namespace weft::ir {

/// What one rank sends to another.
struct Message {
  /// What it is a part of: a `ppermute`, or the textbook algorithm that stands for a built-in
  /// collective.
  enum class Algorithm : std::uint8_t {
    kPermute,
    kRingAllReduce,
    kRingReduceScatter,
    kRingAllGather,
    kPairwiseAllToAll,
  };

  int source, destination;
  /// Rounds count from 0.
  int round;
  Algorithm algorithm;
  std::int64_t bytes;
  /// The line that sends it.
  Location location;
};

/// The name, such as "ring all-reduce". It also lets fmt print it.
std::string format_as(Message::Algorithm algorithm);
std::ostream& operator<<(std::ostream& out, Message::Algorithm algorithm);

}  // namespace weft::ir
