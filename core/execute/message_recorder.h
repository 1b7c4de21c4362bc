// Where launches leave their messages during `record_messages`. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "weft/ir/messages/script.h"

namespace weft::detail {

/// It records the launches of this thread while it lives.
class MessageRecorder {
 public:
  /// They take 512 MiB.
  static constexpr std::int64_t kMaxMessages = 1 << 24;

  /// What is recorded: any code, or just one call of a function from `jit` or `pmap`.
  enum class Subject : bool { kAnyCode, kStagedCall };

  /// Its errors begin with the current site.
  explicit MessageRecorder(Subject subject);
  MessageRecorder(const MessageRecorder&) = delete;
  MessageRecorder& operator=(const MessageRecorder&) = delete;
  ~MessageRecorder();

  /// Null if nothing is being recorded.
  static MessageRecorder* current();

  /// A staged function asks this as it begins to run. It is true for the subject, whose results
  /// nobody reads.
  bool take_staged_call() {
    return std::exchange(subject_, Subject::kAnyCode) == Subject::kStagedCall;
  }

  /// Runs one rank's part of a launch. The choices of all ranks together are bounded as messages
  /// are.
  ir::Choices choices_during(const ir::Script& script, const std::function<void()>& run) const;
  /// A launch begins when the one before it has ended. Throws past the bound.
  void add(const ir::Script& script, std::span<const ir::Choices> choices = {});

  /// The most that any launch has had.
  int ranks() const { return ranks_; }
  /// In the order of their rounds.
  std::vector<ir::Message> messages() && { return std::move(messages_); }

 private:
  void make_room(const ir::Script& script, std::span<const ir::Choices> choices);

  MessageRecorder* outer_;
  Subject subject_;
  Site site_ = current_site();
  int ranks_ = 0;
  std::vector<ir::Message> messages_;
};

}  // namespace weft::detail
