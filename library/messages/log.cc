#include <algorithm>
#include <cstring>
#include <ostream>

#include <fmt/format.h>

#include "weft/base/fail.h"
#include "weft/core/execute/message_recorder.h"
#include "weft/core/trace/trace.h"
#include "weft/library/messages.h"
#include "weft/library/messages/senders.h"

namespace weft {
namespace detail {

bool Sender::has_sent(const ir::Message& message) const {
  return algorithm == message.algorithm && location.line() == message.location.line() &&
         std::strcmp(location.file_name(), message.location.file_name()) == 0;
}

std::string Sender::text() const {
  return fmt::format("{}:{}: {}, {}, {}", location.file_name(), location.line(),
                     format_as(algorithm), counted(messages, "message"), counted(bytes, "byte"));
}

std::vector<Sender> senders_of(std::span<const ir::Message> messages) {
  std::vector<Sender> senders;
  for (const ir::Message& message : messages) {
    auto own = std::ranges::find_if(senders, [&](auto& known) { return known.has_sent(message); });
    if (own == senders.end()) own = senders.insert(own, {message.location, message.algorithm});
    ++own->messages;
    own->bytes += message.bytes;
  }
  return senders;
}

std::string totals_of(const MessageLog& log) {
  return fmt::format("{}, {}, {}, {}", counted(log.ranks(), "rank"), counted(log.rounds(), "round"),
                     counted(std::ssize(log.messages()), "message"), counted(log.bytes(), "byte"));
}

std::string counted(std::int64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace detail

MessageLog::MessageLog() : messages_(std::make_shared<const std::vector<Message>>()) {}

MessageLog detail::record(const std::function<void()>& call, bool is_staged, Location location) {
  const CallSite site("record_messages", location);
  if (is_tracing())
    fail("nothing is sent while a function is traced. Call this outside jit and pmap");
  using enum MessageRecorder::Subject;
  MessageRecorder recorder(is_staged ? kStagedCall : kAnyCode);
  {
    const UserCode user_code;
    call();
  }
  MessageLog log;
  log.ranks_ = recorder.ranks();
  log.messages_ = std::make_shared<const std::vector<ir::Message>>(std::move(recorder).messages());
  return log;
}

std::int64_t MessageLog::bytes() const {
  std::int64_t total = 0;
  for (const Message& message : messages()) total += message.bytes;
  return total;
}

std::string format_as(const MessageLog& log) {
  std::string text = detail::totals_of(log);
  for (const detail::Sender& sender : detail::senders_of(log.messages())) {
    text += "\n  " + sender.text();
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const MessageLog& log) { return out << format_as(log); }

}  // namespace weft
