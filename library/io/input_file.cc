#include "weft/library/io/input_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "weft/ir/limits.h"
#include "weft/runtime/transfer.h"

namespace weft::io {
namespace {

/// What is taken on trust when the file's size is unknown. It doubles as the bytes arrive.
constexpr std::int64_t kFirstCapacity = 1 << 20;
/// More than this is first inflated and thrown away, to see that it is all there.
constexpr std::int64_t kLargestUncountedRead = 64 << 20;
constexpr std::int64_t kMaxInflatedBytes = std::int64_t{16} << 30;
/// zlib counts in `int`.
constexpr std::int64_t kLargestRead = 1 << 30;

/// The first bytes of files that are often mistaken for one another.
constexpr std::pair<std::string_view, std::string_view> kSignatures[] = {
    {"\x93NUM", "a .npy file; use load_npy"},
    {"PK\x03\x04", "a zip archive, such as .npz or a PyTorch checkpoint; unpack or convert it"},
    {"\x1f\x8b", "a gzip file; unpack it"},
    {"\x89HDF", "an HDF5 file; convert it"},
    {"<", "a web page, perhaps from a failed download"},
    {"vers", "a Git LFS pointer; fetch the real file"},
};

std::string system_message() { return std::generic_category().message(errno); }

/// NumPy takes any byte but 0 for true, whereas compiled code relies on 1.
void make_zeros_and_ones(const runtime::Buffer& bools) {
  for (std::uint8_t& byte : std::span(static_cast<std::uint8_t*>(bools.data()), bools.bytes()))
    byte = byte != 0;
}

}  // namespace

struct InputFile::Stream {
  ~Stream() {
    if (gzip) {
      gzclose(gzip);
    } else if (descriptor >= 0) {
      close(descriptor);
    }
  }

  int descriptor = -1;
  bool is_regular = false;
  /// Owns the descriptor. zlib passes a file that is not gzipped through unchanged.
  gzFile gzip = nullptr;
};

InputFile::InputFile(std::string path, Gzip gzip)
    : path_(std::move(path)), stream_(std::make_unique<Stream>()) {
  stream_->descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  struct stat status{};
  if (stream_->descriptor < 0 || fstat(stream_->descriptor, &status) != 0) {
    fail("cannot open the file: {}", system_message());
  }
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  stream_->is_regular = S_ISREG(status.st_mode);
  if (stream_->is_regular) remaining_ = status.st_size;
  if (gzip == Gzip::kDetect) {
    stream_->gzip = gzdopen(stream_->descriptor, "rb");
    if (!stream_->gzip) fail("cannot open the file: out of memory");
    if (!gzdirect(stream_->gzip)) remaining_.reset();
  }
}

InputFile::~InputFile() = default;

std::int64_t InputFile::read_into(char* target, std::int64_t count) {
  std::int64_t done = 0;
  while (done < count) {
    const auto wanted = static_cast<unsigned>(std::min(count - done, kLargestRead));
    const std::int64_t got = stream_->gzip ? gzread(stream_->gzip, target + done, wanted)
                                           : read(stream_->descriptor, target + done, wanted);
    if (got < 0 && errno == EINTR && !stream_->gzip) continue;
    int status = got < 0 ? Z_ERRNO : Z_OK;
    // zlib notes a missing trailer during a read that succeeds, and forgets it in the next.
    if (stream_->gzip) gzerror(stream_->gzip, &status);
    if (status == Z_ERRNO) fail("cannot read the file: {}", system_message());
    if (status == Z_BUF_ERROR) fail("the file is truncated: its gzip stream ends early");
    if (status != Z_OK)
      fail("the file is damaged: its gzip stream is invalid or fails its checksum");
    if (got == 0) break;
    done += got;
  }
  if (remaining_) *remaining_ -= done;
  return done;
}

std::optional<std::int64_t> InputFile::bytes_available(std::int64_t wanted, std::string_view what) {
  if (!stream_->gzip || gzdirect(stream_->gzip)) return remaining_;
  if (wanted <= kLargestUncountedRead) return std::nullopt;
  if (wanted <= kMaxInflatedBytes) {
    return stream_->is_regular ? std::optional(count_inflated(wanted)) : std::nullopt;
  }
  // A damaged header is likelier than a file past the limit, and a short look tells.
  const std::int64_t found = stream_->is_regular ? count_inflated(kLargestUncountedRead) : wanted;
  if (found < kLargestUncountedRead) return found;
  fail("{} needs {} bytes, and a gzip file may hold at most {}; unpack it", what, wanted,
       kMaxInflatedBytes);
}

std::int64_t InputFile::count_inflated(std::int64_t most) {
  const z_off_t start = gztell(stream_->gzip);
  std::string discarded(kFirstCapacity, '\0');
  std::int64_t found = 0;
  for (std::int64_t got = 1; got > 0 && found < most; found += got) {
    got = read_into(discarded.data(), std::min(most - found, kFirstCapacity));
  }
  if (gzseek(stream_->gzip, start, SEEK_SET) < 0) fail("cannot read the file a second time");
  return found;
}

detail::SharedBuffer InputFile::read_exactly(std::int64_t count, std::string_view what) {
  const auto fail_as_truncated = [&](std::int64_t found) {
    fail("the file is truncated: {} needs {} bytes, but only {} are left", what, count, found);
  };
  const std::optional<std::int64_t> available = bytes_available(count, what);
  if (available && *available < count) fail_as_truncated(*available);
  std::int64_t capacity = available ? count : std::min(count, kFirstCapacity);
  detail::SharedBuffer buffer = runtime::Buffer::allocate(capacity);
  for (std::int64_t done = 0;;) {
    done += read_into(static_cast<char*>(buffer->data()) + done, capacity - done);
    if (done == count) return buffer;
    if (done < capacity) fail_as_truncated(done);
    capacity = std::min(count, 2 * capacity);
    const detail::SharedBuffer full = std::exchange(buffer, runtime::Buffer::allocate(capacity));
    std::memcpy(buffer->data(), full->data(), done);
  }
}

std::string InputFile::read_up_to(std::int64_t count) {
  std::string text(count, '\0');
  text.resize(read_into(text.data(), count));
  return text;
}

std::string InputFile::read_text(std::int64_t count, std::string_view what) {
  const detail::SharedBuffer buffer = read_exactly(count, what);
  const auto* first = static_cast<const char*>(buffer->data());
  return {first, first + count};
}

std::uint64_t InputFile::read_integer(int bytes, std::endian order, std::string_view what) {
  std::string text = read_text(bytes, what);
  if (order != std::endian::native) std::ranges::reverse(text);
  std::uint64_t integer = 0;
  std::memcpy(&integer, text.data(), bytes);
  return integer;
}

Array InputFile::read_array(const ir::Type& type, std::endian order, std::string_view what) {
  const std::int64_t count = checked_bytes(type);
  detail::SharedBuffer buffer = read_exactly(count, fmt::format("{} ({})", what, type));
  const std::span bytes(static_cast<std::uint8_t*>(buffer->data()), count);
  if (const int width = itemsize(real_dtype(type.dtype));
      width > 1 && order != std::endian::native) {
    for (std::int64_t i = 0; i < count; i += width) std::ranges::reverse(bytes.subspan(i, width));
  }
  if (type.dtype == bool_) make_zeros_and_ones(*buffer);
  return detail::make_array_from_host(type, std::move(buffer), Device());
}

void InputFile::skip(std::int64_t count) {
  if (count > 0 && lseek(stream_->descriptor, count, SEEK_CUR) < 0)
    fail("cannot read the file: {}", system_message());
  *remaining_ -= count;
}

Array InputFile::read_blocks(const ir::Type& type, const Sharding& sharding,
                             std::string_view what) {
  runtime::Layout layout = runtime::layout_of(sharding, type.shape);
  // A pipe cannot skip, and a file that is too short gets its error in the usual way.
  if (stream_->gzip || !remaining_ || *remaining_ < checked_bytes(type)) {
    return detail::distribute(read_array(type, std::endian::little, what), std::move(layout));
  }
  std::vector<detail::SharedBuffer> blocks(layout.devices.size());
  std::vector<std::pair<runtime::Run, char*>> runs;
  const std::vector<int> distinct = runtime::distinct_shards(layout);
  for (const int shard : distinct) {
    const runtime::Buffer& block =
        *(blocks[shard] = runtime::Buffer::allocate(ir::Type{type.dtype, layout.block}.bytes()));
    char* first = static_cast<char*>(block.data());
    if (runtime::extents_of(layout, shard, type.shape) != layout.block)
      std::fill_n(first, block.bytes(), 0);
    runtime::for_each_run(layout, shard, type, [&](const runtime::Run& run) {
      runs.emplace_back(run, first + run.in_block);
    });
  }
  std::ranges::sort(runs, {}, [](const auto& each) { return each.first.in_whole; });
  std::int64_t position = 0;
  for (const auto& [run, target] : runs) {
    skip(run.in_whole - position);
    if (read_into(target, run.bytes) < run.bytes)
      fail("the file is truncated: it ends in {}", what);
    position = run.in_whole + run.bytes;
  }
  skip(type.bytes() - position);

  for (const int shard : distinct) {
    if (type.dtype == bool_) make_zeros_and_ones(*blocks[shard]);
  }
  for (int shard = static_cast<int>(blocks.size()) - 1; shard >= 0; --shard) {
    const auto same =
        std::ranges::find(layout.origins, layout.origins[shard]) - layout.origins.begin();
    blocks[shard] = runtime::moved_to(runtime::memory_of(layout.devices[shard]), blocks[same]);
  }
  return detail::make_sharded(type, std::make_shared<runtime::Layout>(std::move(layout)),
                              std::move(blocks));
}

void InputFile::expect_end() {
  if (!read_up_to(1).empty()) fail("the file holds more data than its header describes");
}

std::int64_t InputFile::checked_bytes(const ir::Type& type) const {
  if (type.rank() > ir::kMaxRank) {
    fail("the array has {} axes, but the most is {}", type.rank(), ir::kMaxRank);
  }
  // Strides must fit in any dtype and even if the array is empty, so an extent of 0 excuses no
  // other.
  std::int64_t bytes = itemsize(detail::double_of(type.dtype));
  for (const std::int64_t extent : type.shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, std::max<std::int64_t>(extent, 1), &bytes)) {
      fail("the header is damaged: no array can be {}", format_as(type));
    }
  }
  return type.bytes();
}

void InputFile::fail_as_foreign(std::string_view expected, std::string_view start) const {
  if (start.empty()) fail("the file is empty");
  for (const auto& [signature, description] : kSignatures) {
    if (start.starts_with(signature))
      fail("this is not {}: it looks like {}", expected, description);
  }
  fail("this is not {}: it begins with {:?}", expected, start);
}

void InputFile::throw_error(fmt::string_view format, fmt::format_args args) const {
  detail::fail("{}: {}", path_, fmt::vformat(format, args));
}

}  // namespace weft::io
