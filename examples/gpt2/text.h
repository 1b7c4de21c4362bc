// Text as UTF-8: checking what comes in, and mending what a model writes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace examples::gpt2 {

/// All of a file's bytes. Throws an error that names the file if it cannot be read.
std::string read_bytes(const std::string& path);

/// A text file, less a byte order mark, and with "\n" at the end of each line.
std::string read_text(const std::string& path);

/// Throws an error with `name` and the line, unless this is text in UTF-8.
void check_text(std::string_view text, std::string_view name);

/// Makes whole characters of bytes that come in pieces, as one token may hold half an emoji.
class CharacterStream {
 public:
  /// The characters that are now complete. What is none becomes U+FFFD, but a last one waits.
  std::string add(std::string_view bytes);
  /// U+FFFD if the last character is unfinished.
  std::string finish();

 private:
  /// The bytes since the text last ended well, and how much of their text has been given.
  std::string pending_;
  std::size_t given_ = 0;
};

}  // namespace examples::gpt2
