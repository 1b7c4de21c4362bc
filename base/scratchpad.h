// A table that the levels of one recursion share. Internal.
#pragma once

#include <optional>

namespace weft::detail {

/// The outermost `Scratchpad<T>` on a thread owns a `T`, and those inside it refer to that one.
template <class T>
class Scratchpad {
 public:
  Scratchpad() {
    if (!outermost) outermost = &own_.emplace();
  }
  Scratchpad(const Scratchpad&) = delete;
  Scratchpad& operator=(const Scratchpad&) = delete;
  ~Scratchpad() {
    if (own_) outermost = nullptr;
  }

  bool is_outermost() const { return own_.has_value(); }
  T& operator*() const { return *outermost; }
  T* operator->() const { return outermost; }

 private:
  static inline thread_local T* outermost = nullptr;
  std::optional<T> own_;
};

}  // namespace weft::detail
