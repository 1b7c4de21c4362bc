#include "weft/core/trace/watch.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "weft/core/storage.h"

namespace weft::detail {

std::atomic<int> open_recordings = 0;
std::atomic<std::uint32_t> begun_recordings = 0;

namespace {

// Every jitted call touches these, and the default model would call the dynamic linker.
[[gnu::tls_model("initial-exec")]] constinit thread_local const Recording* innermost_recording =
    nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool are_reads_unwatched = false;

}  // namespace

/// Which watches follow which handles. Its mutex also guards the watches' sets.
class Registry {
 public:
  /// Never destroyed, because arrays in static storage may outlive it.
  static Registry& get() {
    static Registry& registry = *new Registry;
    return registry;
  }

  void read(const Array& handle) {
    // Most handles are the trace's own temporaries, and cost no more than this test.
    if (!innermost_recording->is_younger_than(handle) && !data_node_of(handle)) return;
    const std::scoped_lock lock(mutex_);
    add_to_recordings(handle, /*may_be_older=*/true);
  }

  void read_all(const Watch& watch) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [handle, is_older] : watch.handles_) add_to_recordings(*handle, is_older);
  }

  void assign(const Array& handle) {
    const std::scoped_lock lock(mutex_);
    const auto entry = watches_of_.find(&handle);
    if (entry == watches_of_.end()) return;
    for (Watch* watch : entry->second) {
      if (watch->is_recording_ && !watch->handles_.at(&handle)) continue;
      watch->state_ = std::max(watch->state(), Watch::State::kAssigned);
    }
  }

  void destroy(const Array& handle) {
    const std::scoped_lock lock(mutex_);
    const auto entry = watches_of_.extract(&handle);
    if (!entry) return;
    for (Watch* watch : entry.mapped()) {
      const bool is_older = watch->handles_.extract(&handle).mapped();
      if (is_older) watch->state_ = Watch::State::kDestroyed;
    }
  }

  void remove(Watch& watch) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [handle, is_older] : watch.handles_) {
      const auto entry = watches_of_.find(handle);
      std::erase(entry->second, &watch);
      if (!entry->second.empty()) continue;
      watches_of_.erase(entry);
      Access::set_watched(*handle, false);
    }
  }

 private:
  void add_to_recordings(const Array& handle, bool may_be_older) {
    for (const Recording* recording = innermost_recording; recording;
         recording = recording->outer_) {
      Watch& watch = recording->watch_;
      const bool is_older = may_be_older && recording->is_younger_than(handle);
      if (!watch.handles_.emplace(&handle, is_older).second) continue;
      watch.has_default_floats_ = watch.has_default_floats_ || Access::is_default(handle);
      watches_of_[&handle].push_back(&watch);
      Access::set_watched(handle, true);
    }
  }

  std::mutex mutex_;
  std::unordered_map<const Array*, std::vector<Watch*>> watches_of_;
};

Watch::~Watch() { Registry::get().remove(*this); }

void Watch::record_reads() const {
  if (innermost_recording) Registry::get().read_all(*this);
}

Recording::Recording(Watch& watch)
    : watch_(watch), outer_(std::exchange(innermost_recording, this)), number_(++begun_recordings) {
  ++open_recordings;
}

Recording::~Recording() {
  watch_.is_recording_ = false;
  --open_recordings;
  innermost_recording = outer_;
}

UnwatchedReads::UnwatchedReads() : outer_(std::exchange(are_reads_unwatched, true)) {}
UnwatchedReads::~UnwatchedReads() { are_reads_unwatched = outer_; }

void record_read(const Array& handle) noexcept {
  if (innermost_recording && !are_reads_unwatched) Registry::get().read(handle);
}

void report_assignment(const Array& handle) noexcept { Registry::get().assign(handle); }
void report_destruction(const Array& handle) noexcept { Registry::get().destroy(handle); }

}  // namespace weft::detail
