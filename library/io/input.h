// Reading bytes that nobody has vouched for. Internal.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "weft/base/fail.h"
#include "weft/core/storage.h"

namespace weft::io {

static_assert(std::endian::native == std::endian::little);

/// Compressed data that promises more is first inflated and thrown away, to see that it is there.
inline constexpr std::int64_t kLargestUncountedRead = 64 << 20;
inline constexpr std::int64_t kMaxInflatedBytes = std::int64_t{16} << 30;
/// zlib counts in `int`.
inline constexpr std::int64_t kLargestRead = 1 << 30;

/// A file or a member of an archive, which is read from front to back. Memory is taken only for
/// bytes that are really there, whatever a header promises. In each method, `what` names the part
/// of the file for errors.
class Input {
 public:
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  virtual ~Input() = default;

  const std::string& name() const { return name_; }

  /// Up to `count` bytes: fewer if the file ends first.
  std::string read_up_to(std::int64_t count);
  std::string read_text(std::int64_t count, std::string_view what);
  /// An unsigned integer of up to 8 bytes.
  std::uint64_t read_integer(int bytes, std::endian order, std::string_view what);
  Array read_array(const ir::Type& type, std::endian order, std::string_view what);
  /// Throws if bytes are left. This is also when a checksum is verified.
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
  [[noreturn]] void fail_as_truncated(std::string_view what, std::int64_t needed,
                                      std::int64_t left) const;
  [[noreturn]] void fail_as_too_long() const;

 protected:
  explicit Input(std::string name) : name_(std::move(name)) {}

  /// Gives the number of bytes, which is less than `count` only at the end.
  virtual std::int64_t read_into(char* target, std::int64_t count) = 0;
  /// How many bytes are left, counted at least up to `wanted`, if that is cheap or worth knowing.
  virtual std::optional<std::int64_t> bytes_available(std::int64_t wanted,
                                                      std::string_view what) = 0;
  /// Reads up to `most` bytes only to count them.
  std::int64_t discard(std::int64_t most);

 private:
  [[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args) const;
  detail::SharedBuffer read_exactly(std::int64_t count, std::string_view what);

  std::string name_;
};

/// NumPy takes any byte but 0 for true, whereas compiled code relies on 1.
void make_zeros_and_ones(const runtime::Buffer& bools);

}  // namespace weft::io
