// The workspace holds the plan's arena, then the detours, and last the room of freestanding.h.
#include "weft/lowering/cpu/exported.h"

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/lowering/cpu/host.h"
#include "weft/lowering/cpu/routines.h"
#include "weft/lowering/mlir/freestanding.h"
#include "weft/lowering/mlir/machine_code.h"
#include "weft/lowering/mlir/processor.h"

namespace weft::lowering {
namespace {

constexpr std::int64_t kAlignment = 64;
/// Code reaches its tables with offsets of 32 bits.
constexpr std::int64_t kMaxHeldBytes = 2'000'000'000;

std::int64_t aligned(std::int64_t bytes) { return ir::ceil_div(bytes, kAlignment) * kAlignment; }

/// Where an output is written first, if the caller gives it the memory of an input.
struct Detour {
  /// Among the inputs and outputs.
  std::int64_t position;
  std::int64_t offset, bytes;
};

class EntryEmitter {
 public:
  EntryEmitter(Builder& builder, const Plan& plan, std::span<const ir::HostArray> arrays)
      : builder_(builder),
        plan_(plan),
        arrays_(arrays),
        inputs_(std::ssize(plan.inputs)),
        bytes_(aligned(plan.memory.arena_bytes)) {
    for (std::int64_t output = 0; output < std::ssize(plan.outputs); ++output) {
      if (!needs_detour(output)) continue;
      detours_.push_back({inputs_ + output, bytes_, bytes_of(plan.outputs[output])});
      bytes_ += aligned(detours_.back().bytes);
    }
  }

  /// Of the arena and the detours.
  std::int64_t bytes() const { return bytes_; }

  void emit(ir::Subnormals subnormals) {
    const auto leaves = static_cast<int>(inputs_ - std::ssize(arrays_) + std::ssize(plan_.outputs));
    builder_.function(
        {kExportedName, FunctionKind::kEntry, leaves + 1}, [&](const Function& entry) {
          const Pointer given = entry.pointers.back();
          workspace_ = builder_.advance(given, -builder_.as_integer(given) & (kAlignment - 1));
          const std::vector<Pointer> pointers =
              detail::joined(tables(), detail::before(entry.pointers, leaves));
          buffers_ = builder_.stack(8 * std::max<std::int64_t>(std::ssize(pointers), 1));
          for (int i = 0; i < std::ssize(pointers); ++i)
            builder_.store_pointer(buffers_, i, pointers[i]);
          for (const Detour& detour : detours_) divert_if_shared(detour);
          Value status;
          in_float_mode(builder_, subnormals, [&] {
            status = builder_.call_for_status(
                kEntryName, std::vector<Argument>{in_workspace(bytes_), buffers_, workspace_});
          });
          for (const auto [position, offset, bytes] : detours_)
            emit_copy(builder_, pointers[position], builder_.load_pointer(buffers_, position),
                      bytes);
          return status;
        });
  }

 private:
  std::int64_t bytes_of(BufferId buffer) const { return plan_.types[buffer].bytes(); }

  bool needs_detour(std::int64_t output) const {
    const std::int64_t bytes = bytes_of(plan_.outputs[output]);
    for (auto input = std::ssize(arrays_); input < inputs_ && bytes > 0; ++input) {
      if (bytes_of(plan_.inputs[input]) == bytes && !plan_.memory.reuse.allows(output, input))
        return true;
    }
    return false;
  }

  Pointer in_workspace(std::int64_t offset) {
    return builder_.advance(workspace_, builder_.index(offset));
  }

  std::vector<Pointer> tables() {
    return detail::each(arrays_, [&](const ir::HostArray& array) {
      const std::span bytes(static_cast<const char*>(array.elements.get()), array.type.bytes());
      return bytes.empty() ? workspace_ : builder_.table(bytes, u8);
    });
  }

  void divert_if_shared(const Detour& detour) {
    const Value output = builder_.load(buffers_, builder_.index(detour.position), i64);
    builder_.for_loop(builder_.index(std::ssize(arrays_)), builder_.index(inputs_),
                      builder_.index(1), [&](Value input) {
                        builder_.if_then(builder_.load(buffers_, input, i64) == output, [&] {
                          builder_.store_pointer(buffers_, detour.position,
                                                 in_workspace(detour.offset));
                        });
                      });
  }

  Builder& builder_;
  const Plan& plan_;
  std::span<const ir::HostArray> arrays_;
  std::int64_t inputs_, bytes_;
  std::vector<Detour> detours_;
  Pointer workspace_, buffers_;
};

void check_size(std::span<const ir::HostArray> arrays) {
  std::int64_t bytes = 0;
  for (const ir::HostArray& array : arrays) bytes += array.type.bytes();
  if (bytes > kMaxHeldBytes) {
    detail::fail(
        "the function captures {} bytes, and an object holds up to {}: pass its large "
        "arrays as arguments",
        bytes, kMaxHeldBytes);
  }
}

}  // namespace

ExportedObject export_plan(const Plan& plan, std::span<const ir::HostArray> arrays,
                           const Target& target, ir::Subnormals subnormals, std::string_view name) {
  check_size(arrays);
  require_room_to_compile(count_steps(plan) + std::ssize(plan.types));
  Builder builder(target);
  HostModule module = emit_host_module(builder, plan, plan.steps);
  EntryEmitter entry(builder, plan, arrays);
  entry.emit(subnormals);
  builder.function({kExportedName + "_supported", FunctionKind::kEntry},
                   [&](const Function&) { return processor_suits_target(builder); });
  ObjectFile object = freestanding_object(builder, name);
  return {std::move(object.bytes), kAlignment + entry.bytes() + object.room_bytes,
          std::move(module.failures)};
}

}  // namespace weft::lowering
