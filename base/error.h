// Errors, and the record of which line of the user's program is running.
#pragma once

#include <cstdint>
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

/// Whether large eager ops wait to be compiled together (core/execute/deferred.h).
enum class Deferral : std::uint8_t {
  /// No, as while the equations of a program are run one by one.
  kBarred,
  /// Not yet, but they do inside a `public_call`.
  kAllowed,
  kUnderWay,
};

/// Makes a site current until the end of the scope. This is also where a thread passes between the
/// user's code and Weft's, so it switches the floating-point state.
class SiteScope {
 public:
  explicit SiteScope(const Site& site) : SiteScope(site, Deferral::kBarred) {}
  SiteScope(const SiteScope&) = delete;
  SiteScope& operator=(const SiteScope&) = delete;
  ~SiteScope();

 protected:
  SiteScope(const Site& site, Deferral deferral);
  /// Whether this scope is the one in which ops began to wait.
  bool began_deferral() const;

 private:
  Site outer_;
  FloatState outer_floats_;
  Deferral outer_deferral_;
};

/// Opens a public function that is not a `public_call`. The outermost one wins, so that an error
/// inside an operation that is composed of others still names the user's line.
struct CallSite : SiteScope {
  CallSite(const char* operation, Location location);
};

/// The `CallSite` of a `public_call`.
struct DeferringCallSite : SiteScope {
  DeferringCallSite(const char* operation, Location location);
  ~DeferringCallSite();
  /// The outermost one computes what has been deferred, which can fail.
  void finish() const;
};

/// Runs the body of a public function that computes arrays, under a `CallSite`. Its large ops wait
/// until its locals are gone, so that only the results are stored. A destructor cannot do that:
/// if one throws, Clang never destroys the value that the function was returning.
template <class Body>
auto public_call(const char* operation, Location location, const Body& body) {
  const DeferringCallSite site(operation, location);
  auto result = body();
  site.finish();
  return result;
}

/// Surrounds a call back into the user's code.
struct UserCode : SiteScope {
  UserCode();
};

}  // namespace detail
}  // namespace weft
