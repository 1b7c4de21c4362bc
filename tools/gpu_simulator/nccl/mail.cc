#include "tools/gpu_simulator/nccl/mail.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <map>
#include <random>

#include <nccl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/gpu_simulator/machine/refusal.h"

namespace gpu_simulator::nccl {
namespace {

constexpr std::string_view kFolderPrefix = "weft-sim-nccl-";

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// By the path that each would have as a file.
std::map<std::string, Message>& local_messages() {
  static auto& messages = *new std::map<std::string, Message>;
  return messages;
}

std::string prefix_for(const Mailbox& box, int to) {
  return fmt::format("{}/{}-to{}-", box.folder, box.clique, to);
}

std::string path_of(const Mailbox& box, int from, int to, const std::string& subject) {
  return fmt::format("{}from{}-{}", prefix_for(box, to), from, subject);
}

[[noreturn]] void refuse_io(const std::string& path) {
  refuse(ncclSystemError, "simulator-error", "{}: {}", path, std::strerror(errno));
}

/// Another rank may remove the folder whenever it is empty.
File create_in(const std::string& folder, const std::string& path) {
  while (true) {
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) refuse_io(folder);
    if (File file{std::fopen(path.c_str(), "wx"), std::fclose}) return file;
    if (errno != ENOENT) refuse_io(path);
  }
}

}  // namespace

std::string new_folder_name() {
  std::random_device random;
  const std::string name =
      fmt::format("{}{:08x}{:08x}{:08x}", kFolderPrefix, random(), random(), random());
  const std::string path = std::filesystem::absolute(std::filesystem::temp_directory_path() / name);
  return path.size() < NCCL_UNIQUE_ID_BYTES ? path : "/tmp/" + name;
}

bool is_folder_name(const std::string& text) {
  return text.starts_with('/') && text.substr(text.rfind('/') + 1).starts_with(kFolderPrefix);
}

void Mailbox::post(int to, const std::string& subject, const Message& message,
                   bool is_local) const {
  const std::string path = path_of(*this, rank, to, subject);
  if (is_local) {
    local_messages()[path] = message;
    return;
  }
  const std::string draft = fmt::format("{}/draft{}", folder, getpid());
  const File file = create_in(folder, draft);
  if (std::fwrite(message->data(), 1, message->size(), file.get()) != message->size() ||
      std::fflush(file.get()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) {
    refuse_io(path);
  }
}

Message Mailbox::take(int from, const std::string& subject, bool is_local) const {
  const std::string path = path_of(*this, from, rank, subject);
  if (const auto node = local_messages().extract(path)) return node.mapped();
  const File file{is_local ? nullptr : std::fopen(path.c_str(), "r"), std::fclose};
  if (!file) return nullptr;
  auto bytes = std::make_shared<std::string>(std::filesystem::file_size(path), '\0');
  if (std::fread(bytes->data(), 1, bytes->size(), file.get()) != bytes->size()) refuse_io(path);
  unlink(path.c_str());
  rmdir(folder.c_str());
  return bytes;
}

void Mailbox::discard() const {
  const std::string prefix = prefix_for(*this, rank);
  std::erase_if(local_messages(),
                [&](const auto& entry) { return entry.first.starts_with(prefix); });
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; file != end;
       file.increment(error)) {
    if (file->path().string().starts_with(prefix)) unlink(file->path().c_str());
  }
  rmdir(folder.c_str());
}

}  // namespace gpu_simulator::nccl
