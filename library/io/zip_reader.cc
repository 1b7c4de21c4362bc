#include "weft/library/io/zip_reader.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>

#include <fmt/format.h>
#include <zlib.h>

#include "weft/library/io/zip_records.h"

namespace weft::io::zip {
namespace {

/// How much deflated data is read at a time.
constexpr std::int64_t kPieceBytes = 256 << 10;

[[noreturn]] void fail_as_damaged(const Input& file) {
  file.fail("the archive is damaged: its directory does not fit its contents");
}

/// Takes records and text from the front of some bytes of an archive.
class Parser {
 public:
  Parser(const Input& file, std::string_view bytes) : file_(file), rest_(bytes) {}

  std::size_t size() const { return rest_.size(); }

  std::string_view text(std::size_t count) {
    if (count > rest_.size()) fail_as_damaged(file_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Record>
  Record record() {
    Record record;
    std::memcpy(&record, text(sizeof record).data(), sizeof record);
    if constexpr (requires { record.signature; }) {
      if (record.signature != Record().signature) fail_as_damaged(file_);
    }
    return record;
  }

 private:
  const Input& file_;
  std::string_view rest_;
};

/// Throws unless the bytes lie inside a file of this size.
void check_inside(const Input& file, std::int64_t size, std::int64_t position, std::int64_t count) {
  if (position < 0 || count < 0 || count > size - position) fail_as_damaged(file);
}

std::string text_at(const InputFile& file, std::int64_t size, std::int64_t position,
                    std::int64_t count) {
  check_inside(file, size, position, count);
  std::string text(count, '\0');
  file.read_at(position, text.data(), count);
  return text;
}

template <class Record>
Record record_at(const InputFile& file, std::int64_t size, std::int64_t position) {
  return Parser(file, text_at(file, size, position, sizeof(Record))).record<Record>();
}

/// The end record, in its wide form.
End64 read_end(const InputFile& file, std::int64_t size) {
  const auto reach = std::min<std::int64_t>(size, sizeof(End64Locator) + sizeof(End) + UINT16_MAX);
  const std::string tail = text_at(file, size, size - reach, reach);
  const std::size_t at = tail.rfind("PK\5\6", tail.size() - sizeof(End));
  if (tail.size() < sizeof(End) || at == std::string::npos) {
    file.fail("the file is truncated: it ends before the archive's directory");
  }
  if (at >= sizeof(End64Locator) && tail.compare(at - sizeof(End64Locator), 4, "PK\6\7") == 0) {
    const std::string_view locator = std::string_view(tail).substr(at - sizeof(End64Locator));
    const std::uint64_t position = Parser(file, locator).record<End64Locator>().position;
    return record_at<End64>(file, size, static_cast<std::int64_t>(position));
  }
  const End end = Parser(file, std::string_view(tail).substr(at)).record<End>();
  return {.directory_bytes = end.directory_bytes, .directory_position = end.directory_position};
}

/// The contents of the zip64 field among the extra ones, which are empty if there is none.
Parser zip64_field(const Input& file, std::string_view extra) {
  for (Parser fields(file, extra); fields.size() >= sizeof(ExtraField);) {
    const auto field = fields.record<ExtraField>();
    const std::string_view contents = fields.text(field.bytes);
    if (field.kind == ExtraField::kZip64) return {file, contents};
  }
  return {file, ""};
}

Member parse_member(const Input& file, Parser& directory) {
  const auto entry = directory.record<DirectoryEntry>();
  const Description member = entry.member;
  const std::string name(directory.text(member.name_bytes));
  Parser zip64 = zip64_field(file, directory.text(member.extra_bytes));
  directory.text(entry.comment_bytes);
  if (member.flags & kIsEncrypted) file.fail("{:?} is encrypted", name);
  if (member.method != kStored && member.method != kDeflated) {
    file.fail("{:?} is compressed with method {}, but Weft reads only deflate, which NumPy writes",
              name, int{member.method});
  }
  const auto wide = [&](std::uint32_t narrow) -> std::int64_t {
    return narrow == kInZip64 ? zip64.record<std::int64_t>() : narrow;
  };
  return {name,
          member.method == kDeflated,
          member.checksum,
          wide(member.bytes),
          wide(member.stored_bytes),
          wide(entry.position)};
}

/// Members that overlap could make much of a small file, so together they must fit into it.
void check_sizes(const Input& file, std::int64_t size, const std::vector<Member>& members) {
  std::int64_t stored = 0, inflated = 0;
  for (const Member& member : members) {
    check_inside(file, size, stored, member.stored_bytes);
    stored += member.stored_bytes;
    if (member.is_deflated ? member.bytes < 0 : member.bytes != member.stored_bytes) {
      fail_as_damaged(file);
    }
    if (!member.is_deflated) continue;
    if (member.bytes > kMaxInflatedBytes - inflated) {
      file.fail("a compressed archive may hold at most {} bytes; save it without compression",
                kMaxInflatedBytes);
    }
    inflated += member.bytes;
  }
}

class MemberInput final : public Input {
 public:
  MemberInput(const InputFile& file, const Member& member, std::int64_t data_position)
      : Input(fmt::format("{}: {:?}", file.name(), member.name)),
        file_(file),
        member_(member),
        data_position_(data_position) {
    if (member.is_deflated && inflateInit2(&zlib_, -MAX_WBITS) != Z_OK) {
      detail::throw_out_of_memory();
    }
  }
  ~MemberInput() override { inflateEnd(&zlib_); }

 private:
  std::int64_t read_into(char* target, std::int64_t count) override {
    count = std::min(count, member_.bytes - given_);
    if (member_.is_deflated) {
      count = inflate_into(target, count);
    } else {
      take_stored(target, count);
    }
    if (count > 0) checksum_ = crc32_z(checksum_, reinterpret_cast<Bytef*>(target), count);
    given_ += count;
    if (given_ == member_.bytes && checksum_ != member_.checksum) {
      fail("the file is damaged: it fails its checksum");
    }
    return count;
  }

  /// The directory is believed, unless it promises far more than the archive has stored.
  std::optional<std::int64_t> bytes_available(std::int64_t wanted,
                                              std::string_view /*what*/) override {
    const std::int64_t promised = member_.bytes - given_;
    const bool is_modest = wanted <= kLargestUncountedRead || wanted / 2 <= member_.stored_bytes;
    if (is_modest || wanted > promised) return promised;
    return MemberInput(file_, member_, data_position_).discard(given_ + wanted) - given_;
  }

  void take_stored(void* target, std::int64_t count) {
    file_.read_at(data_position_ + taken_, target, count);
    taken_ += count;
  }

  std::int64_t inflate_into(char* target, std::int64_t count) {
    std::int64_t done = 0;
    for (int status = Z_OK; status == Z_OK && done < count;) {
      if (zlib_.avail_in == 0) {
        piece_.resize(std::min(kPieceBytes, member_.stored_bytes - taken_));
        take_stored(piece_.data(), std::ssize(piece_));
        zlib_.next_in = piece_.data();
        zlib_.avail_in = piece_.size();
      }
      zlib_.next_out = reinterpret_cast<Bytef*>(target + done);
      zlib_.avail_out = std::min(count - done, kLargestRead);
      status = inflate(&zlib_, Z_NO_FLUSH);
      done = reinterpret_cast<char*>(zlib_.next_out) - target;
      if (status == Z_MEM_ERROR) detail::throw_out_of_memory();
      if (status != Z_OK && status != Z_STREAM_END) {
        fail("the file is damaged: its compressed data is invalid or ends early");
      }
    }
    return done;
  }

  const InputFile& file_;
  const Member& member_;
  std::int64_t data_position_;
  /// The bytes that have come from the archive, and those that have gone to the caller.
  std::int64_t taken_ = 0, given_ = 0;
  uLong checksum_ = 0;
  z_stream zlib_{};
  std::vector<Bytef> piece_;
};

}  // namespace

Reader::Reader(const std::string& path) : file_(path), size_(file_.remaining().value_or(-1)) {
  if (size_ < 0) file_.fail("an archive is read from its end, so it cannot come from a pipe");
  const std::string start = file_.read_up_to(8);
  if (!start.starts_with("PK")) file_.fail_as_foreign("a zip archive", start);
  const End64 end = read_end(file_, size_);
  if (const std::uint64_t bytes = end.directory_bytes; bytes > kLongestDirectory) {
    file_.fail("the directory has {} bytes, but the most is {}", bytes, kLongestDirectory);
  }
  const std::string text = text_at(file_, size_, static_cast<std::int64_t>(end.directory_position),
                                   static_cast<std::int64_t>(end.directory_bytes));
  for (Parser directory(file_, text); directory.size() > 0;) {
    members_.push_back(parse_member(file_, directory));
  }
  check_sizes(file_, size_, members_);
}

std::unique_ptr<Input> Reader::open(const Member& member) const {
  const Description local = record_at<LocalHeader>(file_, size_, member.position).member;
  const std::int64_t name_position = member.position + std::int64_t{sizeof(LocalHeader)};
  // No checksum covers the name, but it is there twice.
  if (text_at(file_, size_, name_position, local.name_bytes) != member.name) fail_as_damaged(file_);
  const std::int64_t data_position = name_position + local.name_bytes + local.extra_bytes;
  check_inside(file_, size_, data_position, member.stored_bytes);
  return std::make_unique<MemberInput>(file_, member, data_position);
}

}  // namespace weft::io::zip
