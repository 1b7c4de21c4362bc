#include "examples/common/progress_bar.h"

#include <utility>

#include <fmt/base.h>
#include <unistd.h>

namespace examples {

ProgressBar::ProgressBar(std::string label, std::int64_t steps)
    : label_(std::move(label)), steps_(steps), is_visible_(isatty(STDERR_FILENO) != 0) {
  draw();
}

void ProgressBar::erase() {
  if (std::exchange(percent_shown_, std::nullopt)) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::advance_to(std::int64_t done) {
  done_ = done;
  draw();
}

void ProgressBar::draw() {
  constexpr int kWidth = 40;
  const int percent = done_ < steps_ ? static_cast<int>(100 * done_ / steps_) : 100;
  if (!is_visible_ || std::exchange(percent_shown_, percent) == percent) return;
  const std::string filled(kWidth * percent / 100, '#');
  fmt::print(stderr, "\r{}  [{:.<{}}] {:3}%", label_, filled, kWidth, percent);
}

}  // namespace examples
