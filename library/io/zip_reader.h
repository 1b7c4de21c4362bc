// Reading the members of a zip archive, stored or deflated. Internal.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "weft/library/io/input_file.h"

namespace weft::io::zip {

struct Member {
  std::string name;
  bool is_deflated;
  std::uint32_t checksum;
  std::int64_t bytes, stored_bytes;
  /// Where its local header is.
  std::int64_t position;
};

/// Reads the directory at once, and checks that what it promises is within the limits.
class Reader {
 public:
  explicit Reader(const std::string& path);

  const InputFile& file() const { return file_; }
  const std::vector<Member>& members() const { return members_; }
  /// The member's contents. They refer to this reader.
  std::unique_ptr<Input> open(const Member& member) const;

 private:
  InputFile file_;
  std::int64_t size_;
  std::vector<Member> members_;
};

}  // namespace weft::io::zip
