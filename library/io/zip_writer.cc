#include "weft/library/io/zip_writer.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include <zlib.h>

#include "weft/base/fail.h"
#include "weft/library/io/input.h"
#include "weft/library/io/json.h"
#include "weft/library/io/zip_records.h"
#include "weft/runtime/buffer.h"

namespace weft::io::zip {
namespace {

using Pieces = std::vector<std::string_view>;

template <class Record>
std::string bytes_of(const Record& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

std::string zip64_field(std::initializer_list<std::uint64_t> numbers) {
  std::string field = bytes_of(ExtraField{.bytes = static_cast<std::uint16_t>(8 * numbers.size())});
  for (const std::uint64_t number : numbers) field += bytes_of(number);
  return field;
}

std::uint64_t size_of(const Pieces& pieces) {
  std::uint64_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  return size;
}

std::uint32_t checksum_of(const Pieces& pieces) {
  uLong checksum = 0;
  for (const std::string_view piece : pieces) {
    if (piece.empty()) continue;  // zlib starts again at a null pointer.
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
  }
  return checksum;
}

/// A member is deflated in memory, because its size comes before it, and a pipe cannot go back.
class Deflated {
 public:
  explicit Deflated(const Pieces& pieces) {
    constexpr int kDefaultMemoryLevel = 8;
    z_stream zlib{};
    if (deflateInit2(&zlib, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, kDefaultMemoryLevel,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      detail::throw_out_of_memory();
    }
    const std::unique_ptr<z_stream, decltype(&deflateEnd)> ender(&zlib, deflateEnd);
    room_ =
        runtime::Buffer::allocate(static_cast<std::int64_t>(deflateBound(&zlib, size_of(pieces))));
    for (std::string_view piece : pieces) {
      while (!piece.empty()) step(zlib, piece, Z_NO_FLUSH);
    }
    for (std::string_view nothing; step(zlib, nothing, Z_FINISH) != Z_STREAM_END;) {
    }
  }

  std::string_view bytes() const { return {static_cast<const char*>(room_->data()), size_}; }

 private:
  /// Takes what it has deflated off the front of `rest`.
  int step(z_stream& zlib, std::string_view& rest, int flush) {
    const uInt offered = std::min<std::size_t>(rest.size(), kLargestRead);
    zlib.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(rest.data()));
    zlib.avail_in = offered;
    zlib.next_out = static_cast<Bytef*>(room_->data()) + size_;
    zlib.avail_out = std::min<std::size_t>(room_->bytes() - size_, kLargestRead);
    const int status = deflate(&zlib, flush);
    detail::invariant(status == Z_OK || status == Z_STREAM_END, "deflateBound leaves room");
    rest.remove_prefix(offered - zlib.avail_in);
    size_ = zlib.total_out;
    return status;
  }

  runtime::SharedBuffer room_;
  std::size_t size_ = 0;
};

void check_name(const std::string& path, const std::string& name) {
  if (!text_of(name) || name.find('\0') != std::string::npos) {
    detail::fail("{}: a key in the tree is not valid UTF-8, or has a zero byte", path);
  }
  if (name.size() > UINT16_MAX) {
    detail::fail("{}: a name has {} bytes, but the most is {}", path, name.size(), UINT16_MAX);
  }
}

template <class Narrow>
Narrow saturated(std::uint64_t number) {
  return std::min<std::uint64_t>(number, std::numeric_limits<Narrow>::max());
}

}  // namespace

Writer::Writer(const std::string& path, bool deflates)
    : path_(path), file_(path), deflates_(deflates) {}

void Writer::add(const std::string& name, std::initializer_list<std::string_view> pieces) {
  check_name(path_, name);
  const std::optional<Deflated> deflated =
      deflates_ ? std::optional(Deflated(pieces)) : std::nullopt;
  const Pieces stored = deflated ? Pieces{deflated->bytes()} : Pieces(pieces);
  const auto describe = [&, checksum = checksum_of(pieces)](const std::string& extra) {
    return Description{.method = deflates_ ? kDeflated : kStored,
                       .checksum = checksum,
                       .name_bytes = static_cast<std::uint16_t>(name.size()),
                       .extra_bytes = static_cast<std::uint16_t>(extra.size())};
  };
  const std::string listed = zip64_field({size_of(pieces), size_of(stored), position_});
  directory_ += bytes_of(DirectoryEntry{.member = describe(listed)}) + name + listed;
  if (std::ssize(directory_) > kLongestDirectory) {
    detail::fail("{}: the directory may have at most {} bytes: keep large data in a few Arrays",
                 path_, kLongestDirectory);
  }
  const std::string local = zip64_field({size_of(pieces), size_of(stored)});
  write(bytes_of(LocalHeader{.member = describe(local)}) + name + local);
  for (const std::string_view piece : stored) write(piece);
  ++members_;
}

void Writer::commit() {
  const End64 end{.members_on_disk = members_,
                  .members = members_,
                  .directory_bytes = directory_.size(),
                  .directory_position = position_};
  write(directory_);
  // NumPy knows an empty archive by its first bytes, which must be those of the end record.
  if (members_ > 0) write(bytes_of(end) + bytes_of(End64Locator{.position = position_}));
  write(bytes_of(End{.members_on_disk = saturated<std::uint16_t>(members_),
                     .members = saturated<std::uint16_t>(members_),
                     .directory_bytes = saturated<std::uint32_t>(end.directory_bytes),
                     .directory_position = saturated<std::uint32_t>(end.directory_position)}));
  file_.commit();
}

void Writer::write(std::string_view bytes) {
  file_.write(bytes);
  position_ += bytes.size();
}

}  // namespace weft::io::zip
