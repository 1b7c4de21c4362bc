#include "weft/runtime/cpu/onednn.h"

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <unordered_map>

#include "weft/runtime/buffer.h"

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

bool is_gone() { return is_thread_ending || is_process_ending; }

/// Also on loading, because the main thread may leave oneDNN to others until it exits.
[[gnu::constructor]] void watch_this_thread() {
  __cxa_thread_atexit_impl([](void* /*unused*/) { is_thread_ending = true; }, nullptr,
                           static_cast<void*>(&__dso_handle));
}

// `exit` destroys its own thread's variables before all static ones. Either kind goes in the
// reverse order of its making, so these notices come before the end of what oneDNN has made so far.
void watch_for_the_end() {
  constinit thread_local bool is_watching = false;
  if (std::exchange(is_watching, true)) return;
  watch_this_thread();
  [[maybe_unused]] static const int once =
      on_exit([](int /*status*/, void* /*unused*/) { is_process_ending = true; }, nullptr);
}

}  // namespace

HostFunction on_onednn_while_it_lasts(const std::function<std::optional<HostFunction>()>& prepare,
                                      HostFunction without_onednn) {
  std::optional<HostFunction> with_onednn = is_gone() ? std::nullopt : prepare();
  if (!with_onednn) return without_onednn;
  return [with = std::move(*with_onednn), without = std::move(without_onednn)](
             Context& context, void* const* buffers) {
    if (is_gone()) return without(context, buffers);
    with(context, buffers);
    watch_for_the_end();
  };
}

const dnnl::engine& onednn_engine() {
  // Never destroyed, because a global's destructor may still compute.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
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

dnnl::memory::desc OnednnPrimitive::layout(int role) const {
  return description_.query_md(dnnl::query::exec_arg_md, role);
}

void OnednnPrimitive::operator()(std::initializer_list<Argument> arguments) const {
  const std::shared_ptr<Buffer> scratch = Buffer::allocate(scratch_bytes_);
  std::unordered_map<int, dnnl::memory> memories;
  const auto add = [&](int role, void* data) {
    memories.try_emplace(role, layout(role), onednn_engine(), data);
  };
  for (const auto& [role, data] : arguments) add(role, data);
  if (scratch_bytes_ > 0) add(DNNL_ARG_SCRATCHPAD, scratch->data());
  const detail::LibraryTeam team;
  dnnl::stream stream(onednn_engine());
  primitive_.execute(stream, memories);
  stream.wait();
}

}  // namespace weft::runtime
