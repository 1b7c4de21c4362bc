// The tokens of the IR's text, and errors that say where in it they are. Internal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "weft/base/error.h"

namespace weft::ir {

/// The text begins with this word and the version, which rises whenever an older release would
/// misread a new text. Every earlier version must stay readable.
inline constexpr std::string_view kFormatName = "weft_ir";
inline constexpr int kFormatVersion = 1;

/// A letter or underscore, and then those or digits.
bool is_name(std::string_view text);

/// The string as the text has it, in quotes and with escapes.
std::string in_quotes(std::string_view text);

/// Blanks, line breaks and comments only separate tokens, so each function leaves them behind.
class Scanner {
 public:
  /// Both strings must outlive the scanner. Without a file name, errors begin with the site.
  Scanner(std::string_view text, std::string_view file_name);

  /// The offset of the next token. A copy of the scanner serves to look further ahead.
  std::size_t position() const { return position_; }
  bool is_at_end() const { return position_ == text_.size(); }

  bool sees(char symbol) const { return !is_at_end() && text_[position_] == symbol; }
  bool accept(char symbol);
  /// `what` describes the symbol in the error, if it needs more than itself.
  void expect(char symbol, std::string_view what = {});

  /// The name or number that comes next, or nothing.
  std::string_view peek_word() const;
  std::string_view take_word();
  bool accept(std::string_view word);
  std::string_view expect_name(std::string_view what);
  /// The name of a C++ member that comes next, which may have letters outside ASCII, or nothing.
  std::string_view peek_member_name() const;
  void skip_member_name() { advance(peek_member_name().size()); }
  /// The inverse of `in_quotes`.
  std::string expect_string();

  /// Reads items up to `close`, with commas between them and perhaps after the last.
  template <class ReadItem>
  void read_list(char open, char close, const ReadItem& read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(',') && !sees(close)) fail_expecting(std::string("`,` or `") + close + '`');
    }
  }

  /// Calls `check`, and puts the position in front of an error that it throws.
  template <class Check>
  void blame(std::size_t position, const Check& check) const {
    try {
      const detail::SiteScope no_prefix({});
      check();
    } catch (const Error& error) {
      fail_at(position, error.what());
    }
  }

  [[noreturn]] void fail_at(std::size_t position, std::string_view message) const;
  /// Throws "expected `what`, but found" the next token.
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  void advance(std::size_t count);
  char read_escape();
  std::string describe_next() const;

  std::string_view text_, file_name_;
  std::size_t position_ = 0;
};

}  // namespace weft::ir
