// What the entry points of the three libraries share: one lock around the whole machine, injected
// failures, the way from a refusal to a status, and handles that can be told from stale ones.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <new>

#include "tools/gpu_simulator/machine/refusal.h"
#include "tools/gpu_simulator/machine/settings.h"

namespace gpu_simulator {

std::mutex& machine_lock();

/// Releases the lock for a moment, so that other threads can do what this one waits for.
void let_others_run();

/// Prints the exception in flight and returns its status. `otherwise` stands for that of another
/// library.
template <class Status>
[[gnu::noinline]] Status status_of_exception(const char* function, Status otherwise) {
  try {
    throw;
  } catch (const RefusalWith<Status>& refusal) {
    print_refusal(function, refusal);
    return refusal.status;
  } catch (const Refusal& refusal) {
    print_refusal(function, refusal);
  } catch (const std::exception& error) {
    print_refusal(function, {"simulator-error", error.what()});
  }
  return otherwise;
}

/// Runs the body of an entry point. Success is 0 in all three libraries.
template <class Status, class Body>
Status enter(const char* function, Status usual_failure, const Body& body) {
  const std::scoped_lock lock(machine_lock());
  try {
    settings();
    if (const auto status = injected_failure(function)) {
      refuse(*status == 0 ? usual_failure : static_cast<Status>(*status), "injected-failure",
             "this call was told to fail");
    }
    body();
    return Status{};
  } catch (...) {
    return status_of_exception(function, usual_failure);
  }
}

/// What a pointer argument points to. Refuses null with `status`.
template <class T, class Status>
T& pointee(T* pointer, Status status) {
  if (pointer == nullptr) refuse(status, "null-argument", "a pointer argument is null");
  return *pointer;
}

/// A value that no handle of any kind has had before.
std::uintptr_t fresh_handle();

/// The live objects of one kind. `Handle` is the API's opaque pointer.
template <class Handle, class Object, auto kInvalid>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  Handle add(std::shared_ptr<Object> object) {
    const auto handle = reinterpret_cast<Handle>(fresh_handle());
    live_.emplace(handle, std::move(object));
    return handle;
  }

  std::shared_ptr<Object> at(Handle handle) const {
    const auto found = live_.find(handle);
    if (found == live_.end()) {
      refuse(kInvalid, "dead-handle", "the {} was destroyed, or never made", kind_);
    }
    return found->second;
  }

  void remove(Handle handle) { live_.erase(handle); }
  template <class Predicate>
  void remove_if(Predicate matches) {
    std::erase_if(live_, [&](const auto& entry) { return matches(*entry.second); });
  }

  const char* kind() const { return kind_; }
  std::size_t size() const { return live_.size(); }

 private:
  const char* kind_;
  std::map<Handle, std::shared_ptr<Object>> live_;
};

}  // namespace gpu_simulator
