// The records of a zip archive. Each member is a local header, its name, extra fields and its data.
// A directory of all members follows, and the end record says where that is. A size or a position
// of all ones stands for one of 64 bits in a zip64 record or extra field. Internal.
#pragma once

#include <cstdint>

namespace weft::io::zip {

inline constexpr std::uint32_t kInZip64 = 0xFFFF'FFFF;
inline constexpr std::uint16_t kStored = 0, kDeflated = 8;
inline constexpr std::uint16_t kIsEncrypted = 1, kNameIsUtf8 = 1 << 11;
/// Version 4.5 of the format, which brought zip64, and the same from a Unix system.
inline constexpr std::uint16_t kVersion = 45, kUnixVersion = (3 << 8) + kVersion;
/// A limit of Weft's, which is room for about a million members.
inline constexpr std::int64_t kLongestDirectory = 100'000'000;

/// What both the local header and the directory say of a member.
struct [[gnu::packed]] Description {
  std::uint16_t version = kVersion, flags = kNameIsUtf8, method = kStored;
  /// The start of 1980, as NumPy has it, so that equal arrays give equal files.
  std::uint16_t time = 0, date = 0x21;
  std::uint32_t checksum = 0, stored_bytes = kInZip64, bytes = kInZip64;
  std::uint16_t name_bytes = 0, extra_bytes = 0;
};

struct [[gnu::packed]] LocalHeader {
  std::uint32_t signature = 0x0403'4B50;
  Description member;
};

struct [[gnu::packed]] DirectoryEntry {
  std::uint32_t signature = 0x0201'4B50;
  std::uint16_t made_by = kUnixVersion;
  Description member;
  std::uint16_t comment_bytes = 0, disk = 0, attributes = 0;
  std::uint32_t permissions = 0100644U << 16, position = kInZip64;
};

/// An extra field begins with this. That of zip64 has the size, the stored size and the position,
/// each only if it is `kInZip64`.
struct [[gnu::packed]] ExtraField {
  static constexpr std::uint16_t kZip64 = 1;
  std::uint16_t kind = kZip64, bytes = 0;
};

struct [[gnu::packed]] End64 {
  std::uint32_t signature = 0x0606'4B50;
  std::uint64_t bytes_to_come = 44;
  std::uint16_t made_by = kUnixVersion, version = kVersion;
  std::uint32_t disk = 0, directory_disk = 0;
  std::uint64_t members_on_disk = 0, members = 0, directory_bytes = 0, directory_position = 0;
};

/// It comes right before the end record, if there is an `End64`.
struct [[gnu::packed]] End64Locator {
  std::uint32_t signature = 0x0706'4B50, disk = 0;
  std::uint64_t position = 0;
  std::uint32_t disks = 1;
};

/// Only a comment may follow it.
struct [[gnu::packed]] End {
  std::uint32_t signature = 0x0605'4B50;
  std::uint16_t disk = 0, directory_disk = 0, members_on_disk = 0, members = 0;
  std::uint32_t directory_bytes = 0, directory_position = 0;
  std::uint16_t comment_bytes = 0;
};

}  // namespace weft::io::zip
