#include "weft/library/mcmc/progress.h"

#include <bit>
#include <memory>
#include <utility>
#include <vector>

#include "weft/base/fail.h"
#include "weft/core/bind.h"
#include "weft/core/ops/creation.h"
#include "weft/ir/primitives.h"

namespace weft::mcmc {

Progress::Progress(Listener listener, std::int64_t total)
    : listener_(std::move(listener)),
      total_(total),
      address_(array(std::vector{std::bit_cast<std::uint64_t>(this)})) {
  if (listener_ && !detail::is_eager()) {
    detail::fail(
        "cannot report progress inside jit, vmap or another transformation: drop .progress");
  }
}

void Progress::count(std::int64_t iterations) const {
  using Callback = std::function<void(std::span<const ir::View>)>;
  static const auto callback = std::make_shared<const Callback>(report);
  if (!listener_) return;
  // An effect on the user's line would be compiled again for each such line.
  const detail::SiteScope site({"mcmc::sample", Location::current()});
  detail::bind_all(ir::kCallback({{"mcmc_progress", callback}}),
                   detail::Arrays{address_, Array(iterations)});
}

void Progress::report(std::span<const ir::View> operands) {
  Progress& self = *std::bit_cast<Progress*>(*operands[0].as<const std::uint64_t>());
  const std::lock_guard lock(self.mutex_);
  self.done_ += *operands[1].as<const std::int64_t>();
  self.listener_(self.done_, self.total_);
}

}  // namespace weft::mcmc
