#include "weft/core/execute/executables.h"
#include "weft/core/storage.h"
#include "weft/ir/fail.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/passes/devices.h"
#include "weft/lowering/pipeline.h"
#include "weft/runtime/cpu/launch.h"
#include "weft/runtime/platform.h"

namespace weft::detail {
namespace {

void check_enough_devices(const ir::Pmap& pmap, std::int64_t ranks_per_row) {
  const std::int64_t needed = pmap.size * ranks_per_row;
  if (needed <= device_count()) return;
  const std::string rows = ranks_per_row == 1
                               ? std::to_string(needed)
                               : std::to_string(pmap.size) + " x " + std::to_string(ranks_per_row) +
                                     " = " + std::to_string(needed);
  fail(
      "cannot map {} rows over {} devices. Use fewer rows (shard() groups them), use vmap, or ask "
      "for more devices with set_cpu_device_count({})",
      rows, device_count(), needed);
}

/// The device that holds each row of a mapped result.
std::vector<Device> row_devices(const ir::Pmap& pmap, std::int64_t ranks_per_row) {
  if (pmap.size == 0) fail("cannot map over an axis of size 0");
  if (!pmap.devices.empty() && ranks_per_row > 1) {
    fail("nested pmaps cannot list devices; drop .devices");
  }
  check_enough_devices(pmap, ranks_per_row);
  std::vector<Device> devices;
  for (std::int64_t row = 0; row < pmap.size; ++row) {
    const auto first_rank = static_cast<int>(row * ranks_per_row);
    devices.push_back(pmap.devices.empty()
                          ? runtime::local_device(runtime::default_platform(), first_rank)
                          : runtime::device_named(pmap.devices[row]));
  }
  runtime::check_distinct(devices);
  return devices;
}

class ManyDevices final : public Executable {
 public:
  ManyDevices(const ir::Program& program, const ir::Equation& equation)
      : pmap_(equation.op.as<ir::Pmap>()),
        location_(equation.location),
        ranks_per_row_(lowering::ranks_per_row(equation.op.programs()[0])),
        devices_(row_devices(pmap_, ranks_per_row_)),
        code_(lowering::device_program(equation.op)),
        result_types_(program.types(equation.outputs)) {
    for (int i = 0; i < pmap_.out_mapped.size(); ++i) {
      layouts_.push_back(pmap_.out_mapped[i] == 0
                             ? nullptr
                             : std::make_shared<runtime::Layout>(
                                   runtime::layout_by_rows(devices_, result_types_[i].shape)));
    }
  }

  Arrays run(Arrays arguments, std::optional<Device> /*device*/) const override {
    const CallSite site("pmap", location_);
    check_enough_devices(pmap_, ranks_per_row_);
    const std::size_t width = arguments.size() + result_types_.size();
    std::vector<void*> buffers(ranks() * width);
    for (int i = 0; i < std::ssize(arguments); ++i)
      point_at_argument(arguments[i], i, &buffers[i], width);

    std::vector<std::vector<SharedBuffer>> outputs(result_types_.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].reserve(ranks());
      for (int rank = 0; rank < ranks(); ++rank) {
        outputs[i].push_back(buffer_for_result(i, rank, arguments));
        buffers[rank * width + arguments.size() + i] = outputs[i].back()->data();
      }
    }
    runtime::launch(ranks(), [&](runtime::Context& context) {
      code_.run(context, buffers.data() + context.rank * width);
    });

    Arrays results;
    results.reserve(outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i)
      results.push_back(result(i, std::move(outputs[i])));
    return results;
  }

 private:
  int ranks() const { return static_cast<int>(pmap_.size * ranks_per_row_); }

  /// The argument's shards, if they are the rows that this `pmap` maps over.
  const std::vector<SharedBuffer>* rows_of(const Array& argument, int position) const {
    const DataNode* data = data_of(argument);
    const bool fits =
        pmap_.in_mapped[position] != 0 && data && data->layout && data->layout->is_by_rows;
    return fits ? &data->shards : nullptr;
  }

  /// Sets `slots[rank * stride]` for each rank. CPU devices share one memory, so they read the rows
  /// of an array that is not sharded where they lie.
  void point_at_argument(Array& argument, int position, void** slots, std::size_t stride) const {
    const std::vector<SharedBuffer>* rows = rows_of(argument, position);
    char* whole = rows ? nullptr : static_cast<char*>(make_contiguous(argument));
    const std::int64_t row_bytes =
        pmap_.in_mapped[position] != 0 ? argument.type().bytes() / pmap_.size : 0;
    for (int rank = 0; rank < ranks(); ++rank) {
      const std::int64_t row = rank / ranks_per_row_;
      slots[rank * stride] = rows ? (*rows)[row]->data() : whole + row * row_bytes;
    }
  }

  /// Once a result has taken a shard's buffer, that is no longer exclusive.
  SharedBuffer buffer_for_result(std::size_t result, int rank, const Arrays& arguments) const {
    for (const int input : code_.reusable_inputs()[result]) {
      const std::vector<SharedBuffer>* rows = rows_of(arguments[input], input);
      // The ranks of an inner pmap all read the same row.
      if (rows && ranks_per_row_ == 1 && is_exclusive(arguments[input], (*rows)[rank])) {
        return (*rows)[rank];
      }
    }
    return runtime::Buffer::allocate(result_types_[result].bytes() /
                                     (layouts_[result] ? pmap_.size : 1));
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
  std::vector<Device> devices_;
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
