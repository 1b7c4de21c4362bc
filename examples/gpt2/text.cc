#include "examples/gpt2/text.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <utility>

#include <fmt/format.h>

namespace examples::gpt2 {
namespace {

constexpr std::string_view kReplacement = "\uFFFD", kByteOrderMark = "\uFEFF";

/// The bytes at the start of a text that are, or could begin, one character.
struct Character {
  std::size_t length;
  enum { kWhole, kUnfinished, kInvalid } state;
};

// The ranges are those of Unicode's table of well-formed byte sequences.
Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {1, Character::kWhole};
  if (lead < 0xC2 || lead > 0xF4) return {1, Character::kInvalid};
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
    if (i == text.size()) return {i, Character::kUnfinished};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {i, Character::kInvalid};
  }
  return {length, Character::kWhole};
}

}  // namespace

std::string read_bytes(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw std::system_error(file ? EISDIR : errno, std::generic_category(),
                            path + ": cannot read the file");
  }
  return (std::ostringstream() << file.rdbuf()).str();
}

std::string read_text(const std::string& path) {
  const std::string bytes = read_bytes(path);
  std::string text;
  char previous = 0;
  for (const char byte : std::string_view(bytes).substr(
           bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)) {
    if (byte != '\n' || previous != '\r') text += byte == '\r' ? '\n' : byte;
    previous = byte;
  }
  check_text(text, path);
  return text;
}

void check_text(std::string_view text, std::string_view name) {
  for (std::size_t at = 0; at < text.size();) {
    const auto [length, state] = first_character(text.substr(at));
    // Zeros are a sign of UTF-16.
    if (state != Character::kWhole || text[at] == 0) {
      throw std::runtime_error(
          fmt::format("{} is not text in UTF-8: line {} has the byte 0x{:02X}; convert it, as with "
                      "`iconv -f ENCODING -t UTF-8`",
                      name, 1 + std::ranges::count(text.substr(0, at), '\n'),
                      static_cast<unsigned char>(text[at])));
    }
    at += length;
  }
}

std::string CharacterStream::add(std::string_view bytes) {
  unfinished_ += bytes;
  std::string text;
  while (!unfinished_.empty()) {
    const auto [length, state] = first_character(unfinished_);
    if (state == Character::kUnfinished) break;
    text +=
        state == Character::kWhole ? std::string_view(unfinished_).substr(0, length) : kReplacement;
    unfinished_.erase(0, length);
  }
  return text;
}

std::string CharacterStream::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : kReplacement);
}

}  // namespace examples::gpt2
