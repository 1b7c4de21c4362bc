#include "weft/library/io/output_file.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "weft/base/fail.h"

namespace weft::io {
namespace {

/// Unlike `canonical`, this also follows a link to a file that does not exist yet.
std::filesystem::path follow_links(std::filesystem::path path) {
  for (std::error_code not_a_link;;) {
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
}

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Makes a rename survive a power cut. Some file systems refuse, and the file is whole either way.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

/// Extended attributes, of which the access control list is one.
void copy_attributes(const char* from, int to) {
  fremovexattr(to, "system.posix_acl_access");  // What a new file inherits from its folder.
  std::vector<char> names(XATTR_LIST_MAX), value(XATTR_SIZE_MAX);
  const ssize_t end = listxattr(from, names.data(), names.size());
  for (const char* name = names.data(); name - names.data() < end; name += std::strlen(name) + 1) {
    const ssize_t size = getxattr(from, name, value.data(), value.size());
    if (size >= 0) fsetxattr(to, name, value.data(), size, 0);
  }
}

/// Gives a new file who owns and who may use the old one, as far as this process may. A process
/// that may not change the owner can often change the group. The owner comes last, because only a
/// file's owner can be sure to change the rest.
void copy_access(const char* from, const struct stat& old, int to) {
  std::ignore = fchown(to, -1, old.st_gid);
  copy_attributes(from, to);
  fchmod(to, old.st_mode & ALLPERMS);
  std::ignore = fchown(to, old.st_uid, -1);
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  check(exists || errno == ENOENT);  // This refuses a cycle of links, too.
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    check(descriptor_ >= 0);
    return;
  }
  // A rename would ignore that the old file is read-only.
  check(!exists || access(path_.c_str(), W_OK) == 0);
  target_ = follow_links(path_);
  create_temporary(exists ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (exists) copy_access(path_.c_str(), old, descriptor_);
}

OutputFile::OutputFile(std::string path, const std::string& temporary_name)
    : path_(std::move(path)) {
  descriptor_ =
      open((folder_of(follow_links(path_)) / temporary_name).c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor_ < 0 && errno == ENOENT)
    detail::fail("{}: the processes must share the file's folder", path_);
  check(descriptor_ >= 0);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::create_temporary(mode_t mode) {
  static std::atomic<unsigned> serial = 0;
  const std::string prefix = folder_of(target_) / (".weft-" + std::to_string(getpid()) + "-");
  do {
    temporary_ = prefix + std::to_string(serial++) + ".tmp";
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (descriptor_ < 0 && errno == EEXIST);
  check(descriptor_ >= 0);
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void OutputFile::seek(std::int64_t position) { check(lseek(descriptor_, position, SEEK_SET) >= 0); }

void OutputFile::sync() { check(fsync(descriptor_) == 0); }

std::string OutputFile::temporary_name() const {
  return std::filesystem::path(temporary_).filename();
}

void OutputFile::commit() {
  if (temporary_.empty()) return;
  sync();
  check(close(std::exchange(descriptor_, -1)) == 0);
  check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
  sync_folder(folder_of(target_));
}

void OutputFile::check(bool succeeded) const {
  if (succeeded) return;
  detail::fail("{}: cannot write the file: {}", path_, std::generic_category().message(errno));
}

}  // namespace weft::io
