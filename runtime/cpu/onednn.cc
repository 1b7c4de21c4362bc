#include "weft/runtime/cpu/onednn.h"

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <unordered_map>

#include <pthread.h>
#include <unistd.h>

#include "weft/runtime/buffer.h"
#include "weft/runtime/cpu/launch.h"

// Runs in turn with the destructors of the user's and oneDNN's `thread_local`s, which one of Weft's
// own would not (runtime/lifetime.cc).
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): glibc sets the names.
extern "C" int __cxa_thread_atexit_impl(void (*destroy)(void*), void* object, void* library);
extern "C" void* __dso_handle;
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace weft::runtime {
namespace {

constinit std::atomic<bool> is_process_ending = false;
constinit thread_local bool is_thread_ending = false;
constinit std::atomic<int> visitors = 0;

/// While one lasts that is allowed, `exit` waits before it destroys oneDNN's objects.
struct Visit {
  Visit() { ++visitors; }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() { --visitors; }

  static bool is_allowed() {
    return !is_thread_ending && !is_process_ending && detail::openmp::join();
  }
};

void end_visits() {
  is_process_ending = true;
  while (visitors > 0) std::this_thread::yield();
}

void watch_this_thread() {
  const auto notice = [](void* /*unused*/) {
    is_thread_ending = true;
    if (gettid() == getpid()) end_visits();
  };
  __cxa_thread_atexit_impl(notice, nullptr, static_cast<void*>(&__dso_handle));
}

/// The main thread may leave oneDNN to others until it exits.
[[gnu::constructor]] void watch_from_the_start() {
  watch_this_thread();
  pthread_atfork(nullptr, nullptr, [] { visitors = 0; });
}

// `exit` destroys its own thread's variables before all static ones. Either kind goes in the
// reverse order of its making, so these notices come before the end of what oneDNN has made so far.
void watch_for_the_end() {
  constinit thread_local bool is_watching = false;
  if (std::exchange(is_watching, true)) return;
  // That takes the loader's lock, which a plug-in's initialiser holds while it waits for a device.
  if (!is_device_thread()) watch_this_thread();
  [[maybe_unused]] static const int once =
      on_exit([](int /*status*/, void* /*unused*/) { end_visits(); }, nullptr);
}

}  // namespace

HostFunction on_onednn_while_it_lasts(const std::function<std::optional<HostFunction>()>& prepare,
                                      HostFunction without_onednn) {
  const Visit preparing;
  std::optional<HostFunction> with_onednn = Visit::is_allowed() ? prepare() : std::nullopt;
  if (!with_onednn) return without_onednn;
  return [with = std::move(*with_onednn), without = std::move(without_onednn)](
             Context& context, void* const* buffers) {
    if (const Visit running; Visit::is_allowed()) {
      with(context, buffers);
      return watch_for_the_end();
    }
    without(context, buffers);
  };
}

const dnnl::engine& onednn_engine() {
  // Never destroyed, because a global's destructor may still compute.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::cpu_isa onednn_instructions() {
  const Visit asking;
  return Visit::is_allowed() ? dnnl::get_effective_cpu_isa() : dnnl::cpu_isa::isa_default;
}

dnnl::primitive_attr onednn_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

bool is_optimised(const dnnl::primitive_desc_base& description) {
  return description && !std::string_view(description.impl_info_str()).starts_with("ref");
}

OnednnPrimitive::OnednnPrimitive(const dnnl::primitive_desc_base& description)
    : description_(description),
      primitive_(description.get()),
      scratch_bytes_(static_cast<std::int64_t>(description.scratchpad_desc().get_size())) {}

void OnednnPrimitive::operator()(std::initializer_list<Argument> arguments) const {
  const SharedBuffer scratch = Buffer::allocate(scratch_bytes_);
  std::unordered_map<int, dnnl::memory> memories;
  const auto pass = [&](int role, void* data) {
    memories.try_emplace(role, description_.query_md(dnnl::query::exec_arg_md, role),
                         onednn_engine(), data);
  };
  if (scratch_bytes_ > 0) pass(DNNL_ARG_SCRATCHPAD, scratch->data());
  for (const auto& [role, data] : arguments) pass(role, data);
  const detail::LibraryTeam team;
  dnnl::stream stream(onednn_engine());
  primitive_.execute(stream, memories);
  stream.wait();
}

}  // namespace weft::runtime
