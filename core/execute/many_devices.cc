#include "weft/core/execute/executables.h"
#include "weft/core/storage.h"
#include "weft/ir/fail.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/devices.h"
#include "weft/lowering/pipeline.h"
#include "weft/runtime/cpu/launch.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft::detail {
namespace {

void check_enough_devices(const ir::Pmap& pmap, std::int64_t ranks_per_row) {
  const std::int64_t needed = pmap.size * ranks_per_row;
  if (!pmap.devices.empty() || needed <= local_device_count()) return;
  const std::string rows = ranks_per_row == 1
                               ? std::to_string(needed)
                               : std::to_string(pmap.size) + " x " + std::to_string(ranks_per_row) +
                                     " = " + std::to_string(needed);
  const std::string or_more =
      runtime::default_platform() == Platform::kCpu
          ? ", or ask for more devices with set_cpu_device_count(" + std::to_string(needed) + ")"
          : "";
  fail("cannot map {} rows over {} devices. Use fewer rows (shard() groups them), or use vmap{}",
       rows, local_device_count(), or_more);
}

/// The device of each rank. The ranks of one row are consecutive.
std::vector<Device> rank_devices(const ir::Pmap& pmap, std::int64_t ranks_per_row) {
  if (!pmap.devices.empty() && ranks_per_row > 1) {
    fail("nested pmaps cannot list devices; drop .devices");
  }
  check_enough_devices(pmap, ranks_per_row);
  std::vector<Device> devices(pmap.size * ranks_per_row);
  for (int rank = 0; rank < std::ssize(devices); ++rank) {
    devices[rank] = pmap.devices.empty() ? runtime::local_device(runtime::default_platform(), rank)
                                         : runtime::device_named(pmap.devices[rank]);
    if (runtime::platform_of(devices[rank]) != runtime::platform_of(devices[0])) {
      fail("cannot map over {} and {}: the devices must be of one platform", devices[0],
           devices[rank]);
    }
  }
  return devices;
}

class ManyDevices final : public Executable {
 public:
  ManyDevices(const ir::Program& program, const ir::Equation& equation)
      : pmap_(equation.op.as<ir::Pmap>()),
        location_(equation.location),
        ranks_per_row_(lowering::ranks_per_row(equation.op.programs()[0])),
        devices_(rank_devices(pmap_, ranks_per_row_)),
        code_(lowering::device_program(equation.op), runtime::platform_of(devices_[0])),
        result_types_(program.types(equation.outputs)) {
    for (const Device device : devices_) memories_.push_back(runtime::memory_of(device));
    std::vector<Device> row_devices;
    for (int rank = 0; rank < ranks(); rank += ranks_per_row_) {
      row_devices.push_back(devices_[rank]);
    }
    for (int i = 0; i < pmap_.out_mapped.size(); ++i) {
      layouts_.push_back(pmap_.out_mapped[i] == 0
                             ? nullptr
                             : std::make_shared<runtime::Layout>(
                                   runtime::layout_by_rows(row_devices, result_types_[i].shape)));
    }
  }

  Arrays run(Arrays arguments, std::optional<Device> /*device*/) const override {
    const CallSite site("pmap", location_);
    check_enough_devices(pmap_, ranks_per_row_);
    const std::size_t width = arguments.size() + result_types_.size();
    std::vector<void*> buffers(ranks() * width);
    std::vector<SharedBuffer> copies;
    for (int i = 0; i < std::ssize(arguments); ++i) {
      for (int rank = 0; rank < ranks(); ++rank) {
        buffers[rank * width + i] = operand_address(arguments[i], i, rank, copies);
      }
    }

    std::vector<std::vector<SharedBuffer>> outputs(result_types_.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].reserve(ranks());
      for (int rank = 0; rank < ranks(); ++rank) {
        outputs[i].push_back(buffer_for_result(i, rank, arguments));
        buffers[rank * width + arguments.size() + i] = outputs[i].back()->data();
      }
    }
    runtime::launch(ranks(), [&](runtime::Context& context) {
      context.devices = devices_;
      code_.run(context, buffers.data() + context.rank * width);
    });

    Arrays results;
    results.reserve(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      results.push_back(result(i, std::move(outputs[i])));
    return results;
  }

 private:
  int ranks() const { return static_cast<int>(devices_.size()); }

  /// The argument's shards, if they are the rows that this `pmap` maps over.
  const std::vector<SharedBuffer>* rows_of(const Array& argument, int position) const {
    const DataNode* data = data_of(argument);
    const bool fits =
        pmap_.in_mapped[position] != 0 && data && data->layout && data->layout->is_by_rows;
    return fits ? &data->shards : nullptr;
  }

  /// Where a rank finds its part of an argument. That is read where it lies if the rank can, and
  /// else from a buffer that is added to `copies`.
  void* operand_address(Array& argument, int position, int rank,
                        std::vector<SharedBuffer>& copies) const {
    const bool is_mapped = pmap_.in_mapped[position] != 0;
    const std::int64_t row = is_mapped ? rank / ranks_per_row_ : 0;
    const std::int64_t bytes = argument.type().bytes() / (is_mapped ? pmap_.size : 1);
    const std::vector<SharedBuffer>* rows = rows_of(argument, position);
    const runtime::BufferAt part{rows ? (*rows)[row] : whole_buffer(argument, memory_of(argument)),
                                 rows ? 0 : row * bytes};
    // A GPU's kernels count on aligned buffers.
    const runtime::Memory memory = memories_[rank];
    if (part.buffer->memory() == memory && (memory.is_host() || part.offset == 0)) {
      return part.address();
    }
    return copies.emplace_back(runtime::copy_of(part, bytes, memory))->data();
  }

  /// Once a result has taken a shard's buffer, that is no longer exclusive.
  SharedBuffer buffer_for_result(std::size_t result, int rank, const Arrays& arguments) const {
    for (const int input : code_.reusable_inputs()[result]) {
      const std::vector<SharedBuffer>* rows = rows_of(arguments[input], input);
      // The ranks of an inner pmap all read the same row.
      if (rows && ranks_per_row_ == 1 && (*rows)[rank]->memory() == memories_[rank] &&
          is_exclusive(arguments[input], (*rows)[rank])) {
        return (*rows)[rank];
      }
    }
    return runtime::Buffer::allocate(
        result_types_[result].bytes() / (layouts_[result] ? pmap_.size : 1), memories_[rank]);
  }

  Array result(std::size_t i, std::vector<SharedBuffer> by_rank) const {
    if (!layouts_[i]) return make_array(result_types_[i], by_rank.front(), devices_.front());
    for (std::int64_t row = 1; row < pmap_.size; ++row)
      std::swap(by_rank[row], by_rank[row * ranks_per_row_]);
    by_rank.resize(pmap_.size);
    return make_sharded(result_types_[i], layouts_[i], std::move(by_rank));
  }

  ir::Pmap pmap_;
  Location location_;
  std::int64_t ranks_per_row_;
  // By rank.
  std::vector<Device> devices_;
  std::vector<runtime::Memory> memories_;
  lowering::CompiledProgram code_;
  std::vector<ir::Type> result_types_;
  /// Null for a result that is not mapped.
  std::vector<std::shared_ptr<const runtime::Layout>> layouts_;
};

}  // namespace

std::unique_ptr<Executable> on_many_devices(const ir::Program& program, const ir::Equation& pmap) {
  const SiteScope site(pmap.site());
  return std::make_unique<ManyDevices>(program, pmap);
}

}  // namespace weft::detail
