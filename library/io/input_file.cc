#include "weft/library/io/input_file.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

namespace weft::io {
namespace {

std::string system_message() { return std::generic_category().message(errno); }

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
    : Input(std::move(path)), stream_(std::make_unique<Stream>()) {
  stream_->descriptor = open(name().c_str(), O_RDONLY | O_CLOEXEC);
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
  const std::int64_t found = discard(most);
  if (gzseek(stream_->gzip, start, SEEK_SET) < 0) fail("cannot read the file a second time");
  return found;
}

void InputFile::read_at(std::int64_t position, void* target, std::int64_t count) const {
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t got = pread(stream_->descriptor, static_cast<char*>(target) + done,
                                   count - done, position + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail("cannot read the file: {}", system_message());
    if (got == 0) fail("the file was truncated while it was being read");
    done += got;
  }
}

}  // namespace weft::io
