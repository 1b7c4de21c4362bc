// Errors, and the record of which line of the user's program is running.
#pragma once

#include <source_location>
#include <stdexcept>

#include "weft/base/float_state.h"

namespace weft {

using Location = std::source_location;

/// A mistake in the use of Weft. The message gives the caller's file and line. Work can go on.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A broken invariant, which is a fault in Weft itself.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

namespace detail {

/// An operation that the user called, and where. Errors begin with it, and equations record it.
struct Site {
  const char* operation = nullptr;
  Location location;
};

/// This thread's site. Its `operation` is null while the user's own code runs.
const Site& current_site();

/// Throws the `Error` that stands for a `std::bad_alloc`.
[[noreturn]] void throw_out_of_memory();

/// Makes a site current until the end of the scope. This is also where a thread passes between the
/// user's code and Weft's, so it switches the floating-point state.
class SiteScope {
 public:
  explicit SiteScope(const Site& site) : SiteScope(site, /*defers=*/false) {}
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;
  ~SiteScope();

 protected:
  SiteScope(const Site& site, bool defers);
  bool is_outermost() const { return outer_.operation == nullptr; }

 private:
  Site outer_;
  FloatState outer_floats_;
  bool outer_defers_;
};

/// Opens every public function. The outermost one wins, so that an error inside an operation that
/// is composed of others still names the user's line.
struct CallSite : SiteScope {
  CallSite(const char* operation, Location location);
  /// The outermost one computes what the function has deferred (base/agenda.h), which can fail.
  ~CallSite() noexcept(false);
};

/// Surrounds a call back into the user's code.
struct UserCode : SiteScope {
  UserCode();
};

}  // namespace detail
}  // namespace weft
