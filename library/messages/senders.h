// The messages of a log by where they come from, for its text and its picture. Internal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "weft/library/messages.h"

namespace weft::detail {

/// A line of the user's program, and an algorithm that runs for it.
struct Sender {
  Location location;
  ir::Message::Algorithm algorithm;
  std::int64_t messages = 0, bytes = 0;

  bool has_sent(const ir::Message& message) const;
  /// Such as "model.cc:12: ring all-reduce, 24 messages, 96 bytes".
  std::string text() const;
};

/// In the order of their first messages.
std::vector<Sender> senders_of(std::span<const ir::Message> messages);

/// Such as "4 ranks, 6 rounds, 24 messages, 96 bytes".
std::string totals_of(const MessageLog& log);

/// Such as "1 byte" or "4 bytes".
std::string counted(std::int64_t count, const char* noun);

}  // namespace weft::detail
