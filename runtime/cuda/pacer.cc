#include "weft/runtime/cuda/pacer.h"

#include <utility>

namespace weft::runtime::cuda {
namespace {

/// The host is at most twice as far ahead, and a library's call may take two or three entries.
constexpr int kPiecesBetweenMarks = 192;

}  // namespace

Pacer::Scope::Scope(Pacer& pacer) : pacer_(pacer) {
  const std::scoped_lock lock(pacer.mutex_);
  pacer.pieces_since_mark_ = 0;
  pacer.last_mark_ = pacer.awaited_mark_ = nullptr;
  pacer.is_active_ = true;
}

void Pacer::make_room() {
  if (!is_active_) return;
  std::unique_lock lock(mutex_);
  if (++pieces_since_mark_ >= kPiecesBetweenMarks) {
    awaited_mark_ = std::exchange(last_mark_, std::make_shared<const Gpu::Event>(gpu_));
    pieces_since_mark_ = 0;
  }
  const std::shared_ptr<const Gpu::Event> awaited = awaited_mark_;
  if (!awaited) return;
  lock.unlock();
  awaited->wait(peers_while_queueing());
  lock.lock();
  if (awaited_mark_ == awaited) awaited_mark_ = nullptr;
}

}  // namespace weft::runtime::cuda
