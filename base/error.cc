#include "weft/base/error.h"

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
[[gnu::tls_model("initial-exec")]] constinit thread_local Deferral deferral_of_thread =
    Deferral::kBarred;

/// It owns the agenda, but has no destructor: operations may still run after those of a thread's
/// variables.
[[gnu::tls_model("initial-exec")]] constinit thread_local Agenda* agenda_of_thread = nullptr;

std::unique_ptr<Agenda> take_agenda() {
  return std::unique_ptr<Agenda>(std::exchange(agenda_of_thread, nullptr));
}

void finish_agenda() {
  if (const std::unique_ptr<Agenda> agenda = take_agenda()) agenda->finish();
}

/// The user's code never sees an array that is not computed yet.
Site site_of_user() {
  finish_agenda();
  return {};
}

bool is_users(const Site& site) { return site.operation == nullptr; }

Site outermost_site(const Site& own) { return is_users(site_of_thread) ? own : site_of_thread; }

Deferral deferral_in_call() {
  return is_users(site_of_thread) ? Deferral::kAllowed : deferral_of_thread;
}

std::string prefix_of(Location location) {
  if (location.line() == 0) return "";
  return fmt::format("{}:{}: ", location.file_name(), location.line());
}

}  // namespace

const Site& current_site() { return site_of_thread; }

bool may_defer() { return deferral_of_thread == Deferral::kUnderWay; }

Agenda* current_agenda() { return agenda_of_thread; }

void open_agenda(std::unique_ptr<Agenda> agenda) { agenda_of_thread = agenda.release(); }

SiteScope::SiteScope(const Site& site, Deferral deferral)
    : outer_(site_of_thread), outer_deferral_(deferral_of_thread) {
  if (open_scopes == 0) enter_weft();
  ++open_scopes;
  deferral_of_thread = deferral;
  site_of_thread = site;
  if (is_users(site) == is_users(outer_)) return;
  outer_floats_ = FloatState::current();
  (is_users(site) ? FloatState::of_user() : FloatState::of_weft()).install();
}

SiteScope::~SiteScope() {
  if (is_users(site_of_thread) != is_users(outer_)) outer_floats_.install();
  site_of_thread = outer_;
  deferral_of_thread = outer_deferral_;
  if (--open_scopes == 0) leave_weft();
}

bool SiteScope::began_deferral() const {
  return may_defer() && outer_deferral_ != Deferral::kUnderWay;
}

CallSite::CallSite(const char* operation, Location location)
    : SiteScope(outermost_site({operation, location}), deferral_in_call()) {}

DeferringCallSite::DeferringCallSite(const char* operation, Location location)
    : SiteScope(outermost_site({operation, location}),
                deferral_in_call() == Deferral::kBarred ? Deferral::kBarred : Deferral::kUnderWay) {
}

DeferringCallSite::~DeferringCallSite() {
  if (began_deferral()) take_agenda();
}

void DeferringCallSite::finish() const {
  if (began_deferral()) finish_agenda();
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
