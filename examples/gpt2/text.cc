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
#include <nlohmann/json.hpp>

namespace examples::gpt2 {
namespace {

constexpr std::string_view kReplacement = "\uFFFD", kByteOrderMark = "\uFEFF";

/// With U+FFFD for all that is no character, as a JSON string must be.
std::string mended(std::string_view bytes) {
  using Json = nlohmann::json;
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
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
  // Zeros are a sign of UTF-16.
  const std::string valid = mended(text.substr(0, text.find('\0')));
  if (valid == text) return;
  const auto at = std::min(std::ranges::mismatch(text, valid).in1, text.end() - 1);
  throw std::runtime_error(
      fmt::format("{} is not text in UTF-8: line {} has the byte 0x{:02X}; convert it, as with "
                  "`iconv -f ENCODING -t UTF-8`",
                  name, 1 + std::count(text.begin(), at, '\n'), static_cast<unsigned char>(*at)));
}

std::string CharacterStream::add(std::string_view bytes) {
  std::string text = mended(pending_ += bytes);
  if (text.ends_with(kReplacement)) {
    text.resize(text.size() - kReplacement.size());
    return text.substr(std::exchange(given_, text.size()));
  }
  pending_.clear();
  return text.substr(std::exchange(given_, 0));
}

std::string CharacterStream::finish() {
  return mended(std::exchange(pending_, {})).substr(std::exchange(given_, 0));
}

}  // namespace examples::gpt2
