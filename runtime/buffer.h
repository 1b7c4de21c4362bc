// Blocks of memory that hold arrays. Internal.
#pragma once

#include <cstdint>
#include <memory>

namespace weft::runtime {

class Buffer {
 public:
  /// Takes uninitialised memory, aligned to 64 bytes, from a caching allocator, because fresh pages
  /// are slow. Throws `Error` if there is none.
  static std::shared_ptr<Buffer> allocate(std::int64_t bytes);
  /// Refers to the caller's memory, which is never written.
  static std::shared_ptr<Buffer> borrow(const void* data, std::int64_t bytes);

  Buffer(void* data, std::int64_t bytes, bool borrowed)
      : data_(data), bytes_(bytes), borrowed_(borrowed) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  void* data() const { return data_; }
  std::int64_t bytes() const { return bytes_; }
  bool is_borrowed() const { return borrowed_; }

 private:
  void* data_;
  std::int64_t bytes_;
  bool borrowed_;
};

/// How many buffers have been allocated so far. Tests count with it.
std::int64_t allocation_count();

}  // namespace weft::runtime
