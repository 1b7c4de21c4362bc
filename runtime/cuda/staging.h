// Copies between the host and one GPU, by way of pinned memory. Internal.
//
// In a copy of ordinary memory the driver may wait for the stream. That leaves the GPU idle between
// the steps of a training loop, and never ends behind a failed collective. Pinning may wait too, so
// it is done once, when the GPU starts.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>

#include "weft/runtime/cuda/gpu.h"

namespace weft::runtime::cuda {

/// The GPU's context must be current in every call.
class Staging {
 public:
  /// It needs `BetweenCollectives`.
  explicit Staging(Gpu& gpu);

  /// `source` is free on return. It waits only if all blocks hold data that is still to be copied.
  void upload(char* target, const char* source, std::int64_t bytes);
  /// Waits once for each block of the data.
  void download(char* target, const char* source, std::int64_t bytes);

 private:
  static constexpr std::int64_t kBlockBytes = 8 << 20;
  /// Uploads fill these in turn. One more block is for downloads.
  static constexpr int kUploadBlocks = 4;

  char* block(int index) const { return pinned_ + index * kBlockBytes; }
  void start_next_block();

  Gpu& gpu_;
  char* pinned_ = nullptr;
  std::mutex upload_mutex_, download_mutex_;
  int current_ = 0;
  std::int64_t used_bytes_ = 0;
  /// By block: the point after which it may be filled again.
  std::array<std::optional<Gpu::Event>, kUploadBlocks> emptied_;
};

}  // namespace weft::runtime::cuda
