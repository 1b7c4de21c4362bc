// How ranks send each other messages: through a table within a process, and between processes as
// files in a private folder. Taking a message deletes it, and the last one takes the folder along.
#pragma once

#include <cstring>
#include <memory>
#include <string>

namespace gpu_simulator::nccl {

using Message = std::shared_ptr<const std::string>;

template <class Header>
Message message_of(const Header& header, const void* data = nullptr, std::size_t size = 0) {
  auto bytes = std::make_shared<std::string>();
  bytes->reserve(sizeof(Header) + size);
  bytes->append(reinterpret_cast<const char*>(&header), sizeof(Header));
  if (size > 0) bytes->append(static_cast<const char*>(data), size);
  return bytes;
}

template <class Header>
Header header_of(const Message& message) {
  Header header;
  std::memcpy(&header, message->data(), sizeof(Header));
  return header;
}

/// A folder that does not exist yet, and that nobody can guess.
std::string new_folder_name();
bool is_folder_name(const std::string& text);

/// One rank's box.
struct Mailbox {
  std::string folder;
  /// Tells apart the communicators that were split from one.
  std::string clique;
  int rank;

  /// `subject` is unique among the messages from this rank to that one.
  void post(int to, const std::string& subject, const Message& message, bool is_local) const;
  /// Null if it has not come. Looks for a file only if the sender may have written one.
  Message take(int from, const std::string& subject, bool is_local) const;
  /// Throws away what this rank has not taken.
  void discard() const;
};

}  // namespace gpu_simulator::nccl
