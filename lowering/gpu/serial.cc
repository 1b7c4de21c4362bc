#include "weft/lowering/gpu/serial.h"

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/lowering/codegen/control.h"
#include "weft/lowering/gpu/emitter.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

class SerialControlEmitter final : public ControlEmitter {
 public:
  explicit SerialControlEmitter(Builder& builder) : ControlEmitter(builder) {}

 private:
  void emit_kernel(const Scope& scope, const Launch& launch) override {
    const GridLayout layout(launch.kernel, launch.schedule);
    GpuEmitter(builder_, launch.kernel, launch.schedule, layout,
               addresses(scope, launch.kernel.buffers))
        .emit();
  }

  void emit_host_call(const Scope& /*scope*/, const Step& /*step*/) override {
    detail::throw_internal_error("a GPU's thread cannot call the host", Location::current());
  }

  /// By elements, because a GPU would copy memory of unknown alignment byte by byte.
  void copy(Pointer target, Pointer source, const ir::Type& type) override {
    const auto copy_element = [&](Value i) {
      builder_.store(target, i, builder_.load(source, i, type.dtype));
    };
    if (type.bytes() > kMaxStackBuffer) {
      return builder_.for_loop(builder_.index(0), builder_.index(type.size()), builder_.index(1),
                               copy_element);
    }
    for (std::int64_t i = 0; i < type.size(); ++i) copy_element(builder_.index(i));
  }

  Value may_go_on() override { return builder_.constant(ir::Scalar::of(true)); }
};

}  // namespace

Grid emit_serial_control(Builder& builder, const Step& step, const std::string& name) {
  const auto reads = std::ssize(step.reads), writes = std::ssize(step.writes);
  const auto emit_body = [&](const Function& function) {
    SerialControlEmitter(builder).emit_control({step, detail::before(function.pointers, reads),
                                                detail::part(function.pointers, reads, writes),
                                                function.pointers.back()});
    return Value{};
  };
  builder.function({.name = name,
                    .kind = FunctionKind::kGpuKernel,
                    .pointers = static_cast<int>(reads + writes + 1),
                    .threads = 1},
                   emit_body);
  return {.blocks = 1, .threads = 1};
}

Grid emit_threaded_loop(Builder& builder, const Step& loop, const std::string& name) {
  const auto reads = std::ssize(loop.reads), writes = std::ssize(loop.writes);
  const std::int64_t trips = loop.as<Loop>()->trips.value_or(0);
  const Grid grid{.blocks = ir::ceil_div(trips, kRowThreads), .threads = kRowThreads};
  const auto emit_body = [&](const Function& function) {
    const Value trip = builder.block_index() * grid.threads + builder.thread_index();
    builder.if_then(trip < trips, [&] {
      SerialControlEmitter(builder).emit_trip({loop,
                                               detail::before(function.pointers, reads),
                                               detail::from(function.pointers, reads),
                                               {}},
                                              trip);
    });
    return Value{};
  };
  builder.function({.name = name,
                    .kind = FunctionKind::kGpuKernel,
                    .pointers = static_cast<int>(reads + writes),
                    .threads = grid.threads},
                   emit_body);
  return grid;
}

}  // namespace weft::lowering
