// Running oneDNN's primitives from several threads at once. Internal.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include <dnnl.hpp>

#include "weft/runtime/context.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {

const dnnl::engine& onednn_engine();

/// The best instructions that oneDNN uses, or `isa_default` once it may be gone.
dnnl::cpu_isa onednn_instructions();

/// The attributes of every primitive. Its scratch memory comes with each call, and is not shared.
dnnl::primitive_attr onednn_attributes();

/// Whether oneDNN has code for this that is faster than its own reference loops.
bool is_optimised(const dnnl::primitive_desc_base& description);

/// What `prepare` gives, if anything, and else `without_onednn`. That also takes over once oneDNN's
/// static or thread-local objects may be gone, as in the destructor of a user's global.
HostFunction on_onednn_while_it_lasts(const std::function<std::optional<HostFunction>()>& prepare,
                                      HostFunction without_onednn);

class OnednnPrimitive {
 public:
  /// An argument's role, such as DNNL_ARG_SRC, and its address.
  using Argument = std::pair<int, void*>;

  explicit OnednnPrimitive(const dnnl::primitive_desc_base& description);

  void operator()(std::initializer_list<Argument> arguments) const;

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
  std::int64_t scratch_bytes_;
};

/// oneDNN divides the work when a primitive is made, so there is a plan for each size of team.
template <class Plan>
class PlanPerTeam {
 public:
  explicit PlanPerTeam(std::function<Plan()> make) : make_(std::move(make)) {}

  const Plan& get() {
    const int threads = team_size();
    const std::scoped_lock lock(mutex_);
    if (const auto found = plans_.find(threads); found != plans_.end()) return found->second;
    // oneDNN would remember a failure to make its code.
    detail::require_room(kCodeBytes);
    const detail::LibraryTeam team(threads);
    return plans_.emplace(threads, make_()).first->second;
  }

 private:
  static constexpr std::int64_t kCodeBytes = 16 << 20;

  std::function<Plan()> make_;
  std::mutex mutex_;
  std::map<int, Plan> plans_;
};

}  // namespace weft::runtime
