// A progress bar for people at a terminal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace examples {

/// Draws on one line of stderr, and erases it when destroyed. It is silent if that is no terminal.
class ProgressBar {
 public:
  ProgressBar(std::string label, std::int64_t steps);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  /// Counts one step as done.
  void advance() { advance_to(done_ + 1); }
  /// Sets how many steps are done.
  void advance_to(std::int64_t done);
  /// Clears the line for other output, until the next step is done.
  void erase();

 private:
  void draw();

  std::string label_;
  std::int64_t steps_;
  std::int64_t done_ = 0;
  std::optional<int> percent_shown_;
  bool is_visible_;
};

}  // namespace examples
