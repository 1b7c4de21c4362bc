// `MessageLog::save_svg`. Each rank is a row and each round a column. An arrow has the colour of
// the line that sends it, and is wider for more bytes.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string_view>

#include <fmt/format.h>
#include <llvm/Support/JSON.h>

#include "weft/library/io/output_file.h"
#include "weft/library/messages.h"
#include "weft/library/messages/senders.h"

namespace weft {
namespace {

using detail::Sender;
using Messages = std::span<const ir::Message>;

/// Viewers choke on more.
constexpr std::size_t kMaxArrows = 100'000;

constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                 "#e69f00", "#56b4e9", "#7b3294", "#555555"};

// In pixels.
constexpr int kLeft = 56, kMargin = 16, kLineHeight = 16, kLetterWidth = 7;

/// XML has no way to write control characters, or bytes that are no UTF-8.
std::string as_xml(std::string_view text) {
  std::string xml;
  for (const char c : llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text)) {
    if (c == '<' || c == '>' || c == '&') {
      xml += c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;";
    } else {
      xml += static_cast<unsigned char>(c) < ' ' ? '?' : c;
    }
  }
  return xml;
}

std::string label(int x, int y, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<text x='{}' y='{}' {}>{}</text>\n", x, y, attributes, as_xml(text));
}

/// As many whole rounds as fit, and at least one.
Messages first_rounds(Messages all) {
  if (all.size() <= kMaxArrows) return all;
  const int end = std::max(all[kMaxArrows].round, 1);
  return {all.begin(), std::ranges::lower_bound(all, end, {}, &ir::Message::round)};
}

class Picture {
 public:
  explicit Picture(const MessageLog& log)
      : shown_(first_rounds(log.messages())),
        senders_(detail::senders_of(log.messages())),
        ranks_(log.ranks()),
        rounds_(shown_.empty() ? 0 : shown_.back().round + 1),
        heading_(detail::totals_of(log)),
        row_(std::clamp(320 / std::max(ranks_, 1), 14, 36)),
        column_(std::clamp(900 / std::max(rounds_, 1), 28, std::clamp(3 * ranks_, 90, 200))),
        top_(kMargin + kLineHeight * (static_cast<int>(senders_.size()) + 4)) {
    if (rounds_ < log.rounds()) heading_ += fmt::format(" (up to round {} are drawn)", rounds_ - 1);
    for (const ir::Message& message : shown_) most_bytes_ = std::max(most_bytes_, message.bytes);
  }

  void write_to(io::OutputFile& file) const {
    std::string svg = opening() + legend() + grid();
    for (const ir::Message& message : shown_) svg += arrow(message);
    file.write(svg + "</svg>\n");
  }

 private:
  /// Where a round begins, and where a rank lies.
  int x_of(int round) const { return kLeft + round * column_; }
  int y_of(int rank) const { return top_ + rank * row_ + row_ / 2; }

  std::string opening() const {
    std::size_t letters = heading_.size() * 6 / 5;
    for (const Sender& sender : senders_) letters = std::max(letters, sender.text().size());
    const int width = std::max(x_of(rounds_), kMargin + static_cast<int>(letters) * kLetterWidth);
    std::string svg = fmt::format(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
        "font-family='sans-serif' font-size='11'>\n<rect width='{0}' height='{1}' fill='white'/>\n",
        width + kMargin, top_ + ranks_ * row_ + kMargin);
    for (std::size_t i = 0; i < std::min(senders_.size(), kColours.size()); ++i) {
      svg += fmt::format(
          "<marker id='head{}' markerUnits='userSpaceOnUse' markerWidth='7' markerHeight='6' "
          "refX='5' refY='3' orient='auto'><polygon points='0,0 7,3 0,6' fill='{}'/></marker>\n",
          i, kColours[i]);
    }
    return svg;
  }

  std::string legend() const {
    int y = kMargin + kLineHeight / 2;
    std::string svg = label(kMargin, y, heading_, "font-size='13' font-weight='bold'");
    for (std::size_t i = 0; i < senders_.size(); ++i) {
      svg += label(kMargin, y += kLineHeight, senders_[i].text(),
                   fmt::format("fill='{}'", kColours[i % kColours.size()]));
    }
    return svg;
  }

  std::string grid() const {
    std::string svg = label(kLeft, top_ - 6 - kLineHeight, "round") +
                      label(kLeft - 8, top_ - 6, "rank", "text-anchor='end'");
    for (int round = 0; round < rounds_; ++round) {
      svg +=
          label(x_of(round) + column_ / 2, top_ - 6, std::to_string(round), "text-anchor='middle'");
      if (round % 2 == 1) continue;
      svg += fmt::format("<rect x='{}' y='{}' width='{}' height='{}' fill='#f3f3f3'/>\n",
                         x_of(round), top_, column_, ranks_ * row_);
    }
    std::string rows;
    for (int rank = 0; rank < ranks_; ++rank) {
      svg += label(kLeft - 8, y_of(rank) + 4, std::to_string(rank), "text-anchor='end'");
      rows += fmt::format("M{} {}H{}", kLeft - 4, y_of(rank), x_of(rounds_));
    }
    return svg + fmt::format("<path d='{}' stroke='#ccc' stroke-width='0.5'/>\n", rows);
  }

  /// A browser shows its title under the pointer.
  std::string arrow(const ir::Message& message) const {
    const auto sender =
        std::ranges::find_if(senders_, [&](const Sender& some) { return some.has_sent(message); });
    const std::size_t colour = (sender - senders_.begin()) % kColours.size();
    const double share = static_cast<double>(message.bytes) / static_cast<double>(most_bytes_);
    const double widest = ranks_ > 16 ? 1 : 2;
    return fmt::format(
        "<line x1='{}' y1='{}' x2='{}' y2='{}' stroke='{}' stroke-width='{:.2g}' "
        "marker-end='url(#head{})'><title>{} to {}, {}</title></line>\n",
        x_of(message.round) + 2, y_of(message.source), x_of(message.round + 1) - 3,
        y_of(message.destination), kColours[colour], std::lerp(0.4, widest, std::sqrt(share)),
        colour, message.source, message.destination, detail::counted(message.bytes, "byte"));
  }

  Messages shown_;
  std::vector<Sender> senders_;
  int ranks_, rounds_;
  std::string heading_;
  /// In pixels.
  int row_, column_, top_;
  std::int64_t most_bytes_ = 1;
};

}  // namespace

void MessageLog::save_svg(const io::Path& path, Location location) const {
  const detail::CallSite site("save_svg", location);
  io::OutputFile file(path.text());
  Picture(*this).write_to(file);
  file.commit();
}

}  // namespace weft
