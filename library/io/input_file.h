// Reading a file or a pipe, gzipped or not. Internal.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/library/io/input.h"

namespace weft::io {

class InputFile final : public Input {
 public:
  enum class Gzip : bool { kLeave, kDetect };

  explicit InputFile(std::string path, Gzip gzip = Gzip::kLeave);
  ~InputFile() override;

  /// The bytes that are still to come. It is unknown for pipes and compressed files.
  std::optional<std::int64_t> remaining() const { return remaining_; }
  /// Reads from anywhere in a file whose size is known. Several threads may do so at once.
  void read_at(std::int64_t position, void* target, std::int64_t count) const;

 private:
  struct Stream;

  std::int64_t read_into(char* target, std::int64_t count) override;
  std::optional<std::int64_t> bytes_available(std::int64_t wanted, std::string_view what) override;
  /// Counts the next bytes of a gzip file, up to `most`, and goes back.
  std::int64_t count_inflated(std::int64_t most);

  std::unique_ptr<Stream> stream_;
  std::optional<std::int64_t> remaining_;
};

}  // namespace weft::io
