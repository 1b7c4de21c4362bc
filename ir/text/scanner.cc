#include "weft/ir/text/scanner.h"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "weft/base/fail.h"

namespace weft::ir {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
/// Code that is copied from a web page is indented with these.
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
constexpr std::string_view kBlanks = " \t\n\r\f\v";

/// A backslash and a letter stand for the character at the same position.
constexpr std::string_view kEscapeLetters = "\"\\ntr", kEscaped = "\"\\\n\t\r";

// Those of <cctype> depend on the locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_in_name(char c) { return is_letter(c) || is_digit(c); }
bool is_in_member_name(char c) { return is_in_name(c) || c == '$' || (c & 0x80) != 0; }
bool is_in_number(char c) { return is_in_name(c) || c == '.' || c == '-' || c == '+'; }
bool is_control(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7f'; }
bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xc0) == 0x80; }

/// The length of the blank or comment that `rest` begins with, or 0.
std::size_t gap_length(std::string_view rest) {
  if (rest.empty()) return 0;
  if (kBlanks.find(rest[0]) != std::string_view::npos) return 1;
  if (rest.starts_with(kNoBreakSpace)) return kNoBreakSpace.size();
  if (!rest.starts_with('#') && !rest.starts_with("//")) return 0;
  return std::min(rest.find_first_of("\r\n"), rest.size());
}

}  // namespace

bool is_name(std::string_view text) {
  return !text.empty() && is_letter(text[0]) && std::ranges::all_of(text, is_in_name);
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (const std::size_t escape = kEscaped.find(c); escape != std::string_view::npos) {
      result += {'\\', kEscapeLetters[escape]};
    } else if (is_control(c)) {
      result += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result + '"';
}

Scanner::Scanner(std::string_view text, std::string_view file_name)
    : text_(text), file_name_(file_name) {
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff")) {
    fail_at(0, "the text is UTF-16 or UTF-32; save it as UTF-8");
  }
  advance(0);
}

void Scanner::advance(std::size_t count) {
  position_ += count;
  while (const std::size_t gap = gap_length(text_.substr(position_))) position_ += gap;
}

bool Scanner::accept(char symbol) {
  if (!sees(symbol)) return false;
  advance(1);
  return true;
}

void Scanner::expect(char symbol, std::string_view what) {
  if (!accept(symbol)) fail_expecting(what.empty() ? fmt::format("`{}`", symbol) : what);
}

std::string_view Scanner::peek_word() const {
  const std::string_view rest = text_.substr(position_);
  if (rest.empty()) return {};
  const bool is_lone_dot = rest[0] == '.' && (rest.size() == 1 || !is_digit(rest[1]));
  if (is_lone_dot) return {};
  const auto is_part = is_letter(rest[0]) ? is_in_name : is_in_number;
  return {rest.begin(), std::ranges::find_if_not(rest, is_part)};
}

std::string_view Scanner::take_word() {
  const std::string_view word = peek_word();
  advance(word.size());
  return word;
}

bool Scanner::accept(std::string_view word) {
  if (peek_word() != word) return false;
  advance(word.size());
  return true;
}

std::string_view Scanner::expect_name(std::string_view what) {
  if (!is_name(peek_word())) fail_expecting(what);
  return take_word();
}

std::string_view Scanner::peek_member_name() const {
  std::size_t end = position_;
  while (end < text_.size() && is_in_member_name(text_[end]) && !gap_length(text_.substr(end))) {
    ++end;
  }
  return text_.substr(position_, end - position_);
}

std::string Scanner::expect_string() {
  if (!sees('"')) fail_expecting("a string in straight double quotes");
  const std::size_t start = position_++;
  std::string result;
  while (!sees('"')) {
    if (is_at_end() || sees('\n') || sees('\r')) {
      fail_at(start, "expected a `\"` to close this string on its line");
    }
    result += sees('\\') ? read_escape() : text_[position_++];
  }
  advance(1);
  return result;
}

char Scanner::read_escape() {
  const std::string_view escape = text_.substr(position_, 4);
  if (escape.size() > 1 && kEscapeLetters.find(escape[1]) != std::string_view::npos) {
    position_ += 2;
    return kEscaped[kEscapeLetters.find(escape[1])];
  }
  unsigned char byte = 0;
  const char* end = escape.data() + escape.size();
  if (escape.size() < 4 || escape[1] != 'x' || std::from_chars(end - 2, end, byte, 16).ptr != end) {
    fail_at(position_, R"(expected one of the escapes \" \\ \n \t \r \xHH)");
  }
  position_ += 4;
  return static_cast<char>(byte);
}

std::string Scanner::describe_next() const {
  constexpr std::size_t kLongestShown = 40;
  if (is_at_end()) return "the end of the text";
  if (const std::string_view word = peek_word(); !word.empty()) {
    return fmt::format("`{}`", word.substr(0, kLongestShown));
  }
  std::string_view character = text_.substr(position_, 4);
  character = {character.begin(),
               std::find_if_not(character.begin() + 1, character.end(), continues_character)};
  const auto first = static_cast<unsigned char>(character[0]);
  const bool is_readable = first < 0x80 ? !is_control(character[0]) : character.size() > 1;
  if (!is_readable) return fmt::format("the byte {:#04x}", first);
  return fmt::format("`{}`", first < 0x80 ? character.substr(0, 1) : character);
}

void Scanner::fail_expecting(std::string_view what) const {
  fail_at(position_, fmt::format("expected {}, but found {}", what, describe_next()));
}

void Scanner::fail_at(std::size_t position, std::string_view message) const {
  std::size_t line = 1, column = 1;
  for (std::size_t i = 0; i < position; ++i) {
    if (text_[i] == '\n' || (text_[i] == '\r' && !text_.substr(i).starts_with("\r\n"))) {
      ++line;
      column = 1;
    } else if (!continues_character(text_[i])) {
      ++column;
    }
  }
  if (file_name_.empty()) detail::fail("line {}, column {}: {}", line, column, message);
  throw Error(fmt::format("{}:{}:{}: {}", file_name_, line, column, message));
}

}  // namespace weft::ir
