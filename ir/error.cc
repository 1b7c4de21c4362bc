#include "weft/ir/error.h"

#include <string>

#include <fmt/format.h>

#include "weft/ir/fail.h"
#include "weft/ir/forks.h"

namespace weft::detail {
namespace {

// Every operation touches this, and the default model would call the dynamic linker each time.
[[gnu::tls_model("initial-exec")]] constinit thread_local Site site_of_thread;
[[gnu::tls_model("initial-exec")]] constinit thread_local int open_scopes = 0;

bool is_users(const Site& site) { return site.operation == nullptr; }

std::string prefix_of(Location location) {
  if (location.line() == 0) return "";
  return fmt::format("{}:{}: ", location.file_name(), location.line());
}

}  // namespace

const Site& current_site() { return site_of_thread; }

SiteScope::SiteScope(const Site& site) : outer_(site_of_thread) {
  if (open_scopes == 0) enter_weft();
  ++open_scopes;
  site_of_thread = site;
  if (is_users(site) == is_users(outer_)) return;
  outer_floats_ = FloatState::current();
  (is_users(site) ? FloatState::of_user() : FloatState::of_weft()).install();
}

SiteScope::~SiteScope() {
  if (is_users(site_of_thread) != is_users(outer_)) outer_floats_.install();
  site_of_thread = outer_;
  if (--open_scopes == 0) leave_weft();
}

void throw_error(fmt::string_view format, fmt::format_args args) {
  const Site& site = current_site();
  std::string message = prefix_of(site.location);
  if (site.operation != nullptr) message += fmt::format("{}: ", site.operation);
  throw Error(message + fmt::vformat(format, args));
}

void throw_out_of_memory() { fail("out of memory"); }

void throw_internal_error(std::string_view what, Location location) {
  throw InternalError(fmt::format("{}internal error in Weft: {}", prefix_of(location), what));
}

}  // namespace weft::detail
