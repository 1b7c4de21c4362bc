// Blocks of memory that hold arrays. Internal.
#pragma once

#include <cstdint>
#include <memory>

namespace weft::runtime {

/// The host's memory, which all CPU devices share, or that of one of this process's GPUs.
struct Memory {
  int gpu = -1;

  bool is_host() const { return gpu < 0; }
  friend bool operator==(Memory, Memory) = default;
};
inline constexpr Memory kHost;

class Buffer {
 public:
  /// Takes uninitialised memory, aligned to 64 bytes, from a caching allocator, because fresh pages
  /// are slow. Throws `Error` if there is none.
  static std::shared_ptr<Buffer> allocate(std::int64_t bytes, Memory memory = kHost);
  /// Refers to the caller's memory, which no computation overwrites.
  static std::shared_ptr<Buffer> borrow(const void* data, std::int64_t bytes);

  /// Who frees the memory.
  enum class Owner : std::uint8_t { kCaller, kCache, kDerived };

  Buffer(void* data, std::int64_t bytes, Owner owner, Memory memory = kHost)
      : data_(data), bytes_(bytes), owner_(owner), memory_(memory) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  /// An address in `memory()`.
  void* data() const { return data_; }
  std::int64_t bytes() const { return bytes_; }
  bool is_borrowed() const { return owner_ == Owner::kCaller; }
  Memory memory() const { return memory_; }

 private:
  void* data_;
  std::int64_t bytes_;
  Owner owner_;
  Memory memory_;
};

using SharedBuffer = std::shared_ptr<Buffer>;

/// How many buffers have been allocated so far. Tests count with it.
std::int64_t allocation_count();
/// The bytes of those, without the buffers of under a kilobyte.
std::int64_t allocated_bytes();

}  // namespace weft::runtime
