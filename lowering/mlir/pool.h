// Lends objects that are slow to make and that only one thread may use at a time.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace weft::lowering {

/// Making an MLIR context or an LLVM target takes longer than compiling a small function with it.
/// A pool must outlive its loans, so make it with `new` and never delete it.
template <class T>
class Pool {
 public:
  /// An idle object, or else `make()`. It comes back when the last copy of the pointer dies.
  template <class Make>
  std::shared_ptr<T> lease(const Make& make) {
    Entry entry = take();
    if (!entry.object) entry.object = make();
    return std::shared_ptr<T>(entry.object.release(), [this, loans = entry.loans + 1](T* object) {
      give_back({std::unique_ptr<T>(object), loans});
    });
  }

 private:
  // A context keeps every constant and name that it has seen, so it is retired after a while.
  static constexpr int kMaxLoans = 64;

  struct Entry {
    std::unique_ptr<T> object;
    int loans = 0;
  };

  Entry take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return {};
    Entry entry = std::move(idle_.back());
    idle_.pop_back();
    return entry;
  }

  void give_back(Entry entry) {
    if (entry.loans == kMaxLoans) return;
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(entry));
  }

  std::mutex mutex_;
  std::vector<Entry> idle_;
};

}  // namespace weft::lowering
