// Reading a file that nobody has vouched for. Internal.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/base/fail.h"
#include "weft/core/storage.h"

namespace weft::io {

static_assert(std::endian::native == std::endian::little);

/// Reads a file or a pipe from front to back. Memory is taken only for bytes that are really there,
/// whatever a header promises. In each method, `what` names the part of the file for errors.
class InputFile {
 public:
  enum class Gzip : bool { kLeave, kDetect };

  explicit InputFile(std::string path, Gzip gzip = Gzip::kLeave);
  ~InputFile();

  /// Up to `count` bytes: fewer if the file ends first.
  std::string read_up_to(std::int64_t count);
  std::string read_text(std::int64_t count, std::string_view what);
  /// An unsigned integer of up to 8 bytes.
  std::uint64_t read_integer(int bytes, std::endian order, std::string_view what);
  Array read_array(const ir::Type& type, std::endian order, std::string_view what);
  /// A little-endian array, straight into the blocks of this process. The rest is skipped.
  Array read_blocks(const ir::Type& type, const Sharding& sharding, std::string_view what);
  /// Throws if bytes are left. This is also when a gzip checksum is verified.
  void expect_end();

  /// The size of an array in bytes. Throws if no array can have the type.
  std::int64_t checked_bytes(const ir::Type& type) const;

  /// Throws an `Error` that names the file.
  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) const {
    throw_error(format.get(), fmt::make_format_args(args...));
  }
  /// Throws the error for a file that begins with `start` and is not of the format `expected`.
  [[noreturn]] void fail_as_foreign(std::string_view expected, std::string_view start) const;

 private:
  struct Stream;

  [[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args) const;
  std::int64_t read_into(char* target, std::int64_t count);
  void skip(std::int64_t count);
  /// How many bytes are left, counted at least up to `wanted`, if that is cheap or worth knowing.
  std::optional<std::int64_t> bytes_available(std::int64_t wanted, std::string_view what);
  /// Counts the next bytes of a gzip file, up to `most`, and goes back.
  std::int64_t count_inflated(std::int64_t most);
  detail::SharedBuffer read_exactly(std::int64_t count, std::string_view what);

  std::string path_;
  std::unique_ptr<Stream> stream_;
  /// Unknown for pipes and compressed files.
  std::optional<std::int64_t> remaining_;
};

}  // namespace weft::io
