// Something that the first thread to need it makes. Internal.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

namespace weft::detail {

template <class T>
class Lazy {
 public:
  /// `make` gives a `std::unique_ptr<T>`. If it throws, the next call tries again.
  template <class Make>
  T& get(const Make& make) {
    if (T* known = find()) return *known;
    const std::scoped_lock lock(mutex_);
    if (!owner_) owner_ = make();
    ready_.store(owner_.get(), std::memory_order_release);
    return *owner_;
  }

  /// Null if it has not been made.
  T* find() const { return ready_.load(std::memory_order_acquire); }

 private:
  std::atomic<T*> ready_ = nullptr;
  std::mutex mutex_;
  std::unique_ptr<T> owner_;
};

}  // namespace weft::detail
