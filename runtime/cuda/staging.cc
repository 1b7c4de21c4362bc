#include "weft/runtime/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "weft/ir/dims.h"
#include "weft/runtime/cuda/poll.h"

namespace weft::runtime::cuda {
namespace {

constexpr std::int64_t kAlignment = 64;

/// The holder may be waiting behind a collective that only this thread can abort.
std::unique_lock<std::mutex> lock_by_polling(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  poll_until(peers_while_queueing(), [&] { return lock.try_lock(); });
  return lock;
}

}  // namespace

Staging::Staging(Gpu& gpu) : gpu_(gpu) {
  void* memory = nullptr;
  driver().allocate_pinned(&memory, (kUploadBlocks + 1) * kBlockBytes);
  pinned_ = static_cast<char*>(memory);
}

void Staging::start_next_block() {
  emptied_[current_].emplace(gpu_);
  const int next = (current_ + 1) % kUploadBlocks;
  if (emptied_[next]) emptied_[next]->wait(peers_while_queueing());
  current_ = next;
  used_bytes_ = 0;
}

void Staging::upload(char* target, const char* source, std::int64_t bytes) {
  const std::unique_lock lock = lock_by_polling(upload_mutex_);
  for (std::int64_t done = 0; done < bytes; done += kBlockBytes) {
    const std::int64_t piece = std::min(bytes - done, kBlockBytes);
    if (used_bytes_ + piece > kBlockBytes) start_next_block();
    char* const staged = block(current_) + used_bytes_;
    std::memcpy(staged, source + done, piece);
    driver().upload(on_device(target + done), staged, piece, gpu_.stream());
    used_bytes_ += ir::ceil_div(piece, kAlignment) * kAlignment;
  }
}

void Staging::download(char* target, const char* source, std::int64_t bytes) {
  const std::unique_lock lock = lock_by_polling(download_mutex_);
  for (std::int64_t done = 0; done < bytes; done += kBlockBytes) {
    const std::int64_t piece = std::min(bytes - done, kBlockBytes);
    driver().download(block(kUploadBlocks), on_device(source + done), piece, gpu_.stream());
    gpu_.wait();
    std::memcpy(target + done, block(kUploadBlocks), piece);
  }
}

}  // namespace weft::runtime::cuda
