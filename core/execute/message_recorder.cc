#include "weft/core/execute/message_recorder.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/large_stack.h"

namespace weft::detail {
namespace {

constinit thread_local MessageRecorder* innermost = nullptr;

}  // namespace

MessageRecorder::MessageRecorder(Subject subject)
    : outer_(std::exchange(innermost, this)), subject_(subject) {}

MessageRecorder::~MessageRecorder() { innermost = outer_; }

MessageRecorder* MessageRecorder::current() { return innermost; }

ir::Choices MessageRecorder::choices_during(const ir::Script& script,
                                            const std::function<void()>& run) const {
  const Site launch = current_site();
  const SiteScope for_errors(site_);
  const auto run_as_usual = [&] {
    const SiteScope site(launch);
    run();
  };
  return ir::choices_during(run_as_usual, kMaxMessages / script.ranks());
}

void MessageRecorder::add(const ir::Script& script, std::span<const ir::Choices> choices) {
  const auto earlier = std::ssize(messages_);
  on_large_stack([&] {
    make_room(script, choices);
    script.visit_messages(choices, messages_.empty() ? 0 : messages_.back().round + 1,
                          [&](const ir::Message& message) { messages_.push_back(message); });
  });
  const std::span added = std::span(messages_).subspan(earlier);
  if (!std::ranges::is_sorted(added, {}, &ir::Message::round)) {
    std::ranges::stable_sort(added, {}, &ir::Message::round);
  }
  ranks_ = std::max(ranks_, script.ranks());
  if (outer_) outer_->add(script, choices);
}

/// The messages are counted first, so too many of them take no memory.
void MessageRecorder::make_room(const ir::Script& script, std::span<const ir::Choices> choices) {
  std::int64_t count = std::ssize(messages_);
  script.visit_messages(choices, 0, [&](const ir::Message& message) {
    if (++count <= kMaxMessages) return;
    const SiteScope site(site_);
    fail(
        "there are too many messages: the limit of a log is {}, and the {} at {}:{} passes it. "
        "Record fewer steps or fewer ranks",
        kMaxMessages, message.algorithm, message.location.file_name(), message.location.line());
  });
  if (std::cmp_greater(count, messages_.capacity())) {
    messages_.reserve(std::clamp(2 * std::ssize(messages_), count, kMaxMessages));
  }
}

}  // namespace weft::detail
