#include "weft/ir/error.h"

#include <string>

#include <fmt/format.h>

#include "weft/ir/fail.h"

namespace weft::detail {
namespace {

// Every operation touches this, and the default model would call the dynamic linker each time.
[[gnu::tls_model("initial-exec")]] constinit thread_local Site site_of_thread;

std::string prefix_of(Location location) {
  if (location.line() == 0) return "";
  return fmt::format("{}:{}: ", location.file_name(), location.line());
}

}  // namespace

const Site& current_site() { return site_of_thread; }

SiteScope::SiteScope(const Site& site) : outer_(site_of_thread) { site_of_thread = site; }

SiteScope::~SiteScope() { site_of_thread = outer_; }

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
