#include "weft/base/error.h"

#include <exception>
#include <string>
#include <utility>

#include <fmt/format.h>

#include "weft/base/agenda.h"
#include "weft/base/fail.h"
#include "weft/base/forks.h"

namespace weft::detail {
namespace {

// Every operation touches this, and the default model would call the dynamic linker each time.
[[gnu::tls_model("initial-exec")]] constinit thread_local Site site_of_thread;
[[gnu::tls_model("initial-exec")]] constinit thread_local int open_scopes = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool site_defers = false;

/// It has no destructor, because operations may still run after those of a thread's variables.
struct OpenAgenda {
  Agenda* owned = nullptr;
  int uncaught_exceptions = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local OpenAgenda agenda_of_thread;

void close_agenda() {
  if (agenda_of_thread.owned == nullptr) return;
  const std::unique_ptr<Agenda> agenda(std::exchange(agenda_of_thread.owned, nullptr));
  if (std::uncaught_exceptions() == agenda_of_thread.uncaught_exceptions) agenda->finish();
}

/// The user's code never sees an array that is not computed yet.
Site site_of_user() {
  close_agenda();
  return {};
}

bool is_users(const Site& site) { return site.operation == nullptr; }

std::string prefix_of(Location location) {
  if (location.line() == 0) return "";
  return fmt::format("{}:{}: ", location.file_name(), location.line());
}

}  // namespace

const Site& current_site() { return site_of_thread; }

bool may_defer() { return site_defers; }

Agenda* current_agenda() { return agenda_of_thread.owned; }

void open_agenda(std::unique_ptr<Agenda> agenda) {
  agenda_of_thread = {agenda.release(), std::uncaught_exceptions()};
}

SiteScope::SiteScope(const Site& site, bool defers)
    : outer_(site_of_thread), outer_defers_(site_defers) {
  if (open_scopes == 0) enter_weft();
  ++open_scopes;
  site_defers = defers;
  site_of_thread = site;
  if (is_users(site) == is_users(outer_)) return;
  outer_floats_ = FloatState::current();
  (is_users(site) ? FloatState::of_user() : FloatState::of_weft()).install();
}

SiteScope::~SiteScope() {
  if (is_users(site_of_thread) != is_users(outer_)) outer_floats_.install();
  site_of_thread = outer_;
  site_defers = outer_defers_;
  if (--open_scopes == 0) leave_weft();
}

CallSite::CallSite(const char* operation, Location location)
    : SiteScope(is_users(site_of_thread) ? Site{operation, location} : site_of_thread,
                is_users(site_of_thread) || site_defers) {}

CallSite::~CallSite() noexcept(false) {
  if (is_outermost()) close_agenda();
}

UserCode::UserCode() : SiteScope(site_of_user()) {}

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
