#include "weft/lowering/gpu/serial.h"

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/lowering/gpu/emitter.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

void SerialEmitter::emit_kernel(const Scope& scope, const Launch& launch) {
  const GridLayout layout(launch.kernel, launch.schedule);
  GpuEmitter(builder_, launch.kernel, launch.schedule, layout,
             addresses(scope, launch.kernel.buffers))
      .emit();
}

void SerialEmitter::emit_host_call(const Scope& scope, const Step& step) {
  const Pointers reads = addresses(scope, step.reads);
  checks_.emit(step, read_condition(reads[0], bool_), std::span(reads).subspan(1));
}

// By elements, because a GPU would copy memory of unknown alignment byte by byte.
void SerialEmitter::copy(Pointer target, Pointer source, const ir::Type& type) {
  const auto copy_element = [&](Value i) {
    builder_.store(target, i, builder_.load(source, i, type.dtype));
  };
  if (type.bytes() > kMaxStackBuffer) {
    return builder_.for_loop(builder_.index(0), builder_.index(type.size()), builder_.index(1),
                             copy_element);
  }
  for (std::int64_t i = 0; i < type.size(); ++i) copy_element(builder_.index(i));
}

Grid emit_threaded_loop(Builder& builder, const Step& loop, const KernelHead& head) {
  const auto reads = std::ssize(loop.reads), writes = std::ssize(loop.writes);
  const std::int64_t trips = loop.as<Loop>()->trips.value_or(0);
  const Grid grid{.blocks = ir::ceil_div(trips, kRowThreads), .threads = kRowThreads};
  head.define(builder, grid, [&](const std::vector<Pointer>& pointers) {
    const KernelChecks checks{checks_in({&loop, 1}), pointers.back()};
    const Value trip = builder.block_index() * grid.threads + builder.thread_index();
    builder.if_then(trip < trips, [&] {
      SerialEmitter(builder, checks)
          .emit_trip(
              {loop, detail::before(pointers, reads), detail::part(pointers, reads, writes), {}},
              trip);
    });
  });
  return grid;
}

}  // namespace weft::lowering
