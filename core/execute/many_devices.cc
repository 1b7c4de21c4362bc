#include <algorithm>
#include <exception>
#include <functional>
#include <string>

#include "weft/core/execute/executables.h"
#include "weft/core/execute/nan_check.h"
#include "weft/core/execute/ranks.h"
#include "weft/core/storage.h"
#include "weft/ir/passes/device_program.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/pipeline.h"
#include "weft/runtime/cpu/launch.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft::detail {
namespace {

/// Equal in all processes that run the same program on the same devices. It is taken from the text,
/// because a fingerprint holds the addresses of callbacks.
std::uint64_t hash_for_other_processes(const ir::Program& program,
                                       std::span<const Device> devices) {
  if (std::ranges::all_of(devices, runtime::is_local)) return 0;
  std::string text = format_as(program);
  for (const Device device : devices) {
    text += std::to_string(device.process_index()) + '/' + format_as(device) + ' ';
  }
  return std::hash<std::string>()(text);
}

/// The shard in `memory` of an array that its sharding repeats whole, or null.
const SharedBuffer* copy_in(runtime::Memory memory, const Array& array) {
  const DataNode* data = data_of(array);
  if (!data || !data->layout || data->layout->block != array.shape()) return nullptr;
  const auto found = std::ranges::find(data->shards, memory, &runtime::Buffer::memory);
  return found == data->shards.end() ? nullptr : &*found;
}

/// It holds the arrays of this process alone, so its ranks are numbered within the process.
class ManyDevices final : public Executable {
 public:
  ManyDevices(const ir::Program& program, const ir::Equation& equation,
              const ir::Program& device_program)
      : pmap_(equation.op.as<ir::Pmap>()),
        location_(equation.location),
        ranks_per_row_(ir::ranks_per_row(equation.op.programs()[0])),
        all_devices_(rank_devices(pmap_, ranks_per_row_)),
        hash_(hash_for_other_processes(device_program, all_devices_)),
        code_(device_program, lowering::target_of(runtime::platform_of(all_devices_[0]))),
        result_types_(program.types(equation.outputs)) {
    for (const Device device : all_devices_) {
      own_rank_of_.push_back(ranks());
      if (!runtime::is_local(device)) continue;
      if (ranks() % ranks_per_row_ == 0) row_devices_.push_back(device);
      memories_.push_back(runtime::memory_of(device));
    }
    for (int i = 0; i < pmap_.out_mapped.size(); ++i) {
      layouts_.push_back(pmap_.out_mapped[i] == 0
                             ? nullptr
                             : std::make_shared<runtime::Layout>(
                                   runtime::layout_by_rows(row_devices_, result_types_[i].shape)));
    }
  }

  Arrays run(Arrays arguments, const RunOptions& options) const override {
    const CallSite site("pmap", location_);
    Buffers buffers;
    try {
      if (pmap_.devices.empty()) check_enough_devices(pmap_.size, ranks_per_row_);
      buffers = buffers_for(arguments);
    } catch (...) {
      // The other processes must learn of this, or they would pair their launch with the next one.
      launch([error = std::current_exception()](auto&) { std::rethrow_exception(error); });
    }
    const std::size_t width = arguments.size() + result_types_.size();
    // What is captured by reference would cost each device's thread one more cache miss.
    launch([this, options, width, addresses = buffers.addresses.data(),
            on_host = std::span<const int>(buffers.on_host)](runtime::Context& context) {
      context.devices = all_devices_;
      context.precision = options.precision;
      code_.run(context, addresses + own_rank_of_[context.rank] * width, on_host);
    });

    Arrays results;
    results.reserve(result_types_.size());
    for (std::size_t i = 0; i < result_types_.size(); ++i) {
      results.push_back(result(i, std::move(buffers.results[i])));
    }
    return results;
  }

 private:
  struct Buffers {
    /// For each rank, those of its operands and then of its results.
    std::vector<void*> addresses;
    /// The positions of the operands that GPUs get as numbers.
    std::vector<int> on_host;
    std::vector<SharedBuffer> copies;
    /// For each result, by rank.
    std::vector<std::vector<SharedBuffer>> results;
  };

  int ranks() const { return static_cast<int>(memories_.size()); }

  void launch(const std::function<void(runtime::Context&)>& body) const {
    runtime::launch(all_devices_, hash_, body);
  }

  Buffers buffers_for(Arrays& arguments) const {
    const std::size_t width = arguments.size() + result_types_.size();
    Buffers buffers;
    buffers.addresses.resize(ranks() * width);
    for (int i = 0; i < std::ssize(arguments); ++i) {
      const bool stays = !memories_[0].is_host() && is_passed_by_value(arguments[i]);
      if (stays) buffers.on_host.push_back(i);
      for (int rank = 0; rank < ranks(); ++rank) {
        buffers.addresses[rank * width + i] =
            stays ? make_contiguous(arguments[i])
                  : operand_address(arguments[i], i, rank, buffers.copies);
      }
    }
    buffers.results.reserve(result_types_.size());
    for (std::size_t i = 0; i < result_types_.size(); ++i) buffers.results.emplace_back(ranks());
    // The ranks of an inner pmap all read the same row.
    if (ranks_per_row_ == 1 && std::ranges::any_of(arguments, is_only_handle)) {
      for (int rank = 0; rank < ranks(); ++rank) reuse_shards(arguments, rank, buffers);
    }
    for (std::size_t i = 0; i < result_types_.size(); ++i) {
      for (int rank = 0; rank < ranks(); ++rank) {
        SharedBuffer& buffer = buffers.results[i][rank];
        if (!buffer) buffer = allocate_result(i, rank);
        buffers.addresses[rank * width + arguments.size() + i] = buffer->data();
      }
    }
    return buffers;
  }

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
    const runtime::Memory memory = memories_[rank];
    if (const SharedBuffer* copy = is_mapped ? nullptr : copy_in(memory, argument)) {
      // It must outlive `argument`, which a later rank may replace by a gathered array.
      return copies.emplace_back(*copy)->data();
    }
    const std::int64_t row = is_mapped ? rank / ranks_per_row_ : 0;
    const std::int64_t bytes = argument.type().bytes() / (is_mapped ? pmap_.size : 1);
    const std::vector<SharedBuffer>* rows = rows_of(argument, position);
    const runtime::BufferAt part{rows ? (*rows)[row] : whole_buffer(argument, memory_of(argument)),
                                 rows ? 0 : row * bytes};
    // A GPU's kernels count on aligned buffers.
    if (part.buffer->memory() == memory && (memory.is_host() || part.offset == 0)) {
      return part.address();
    }
    return copies.emplace_back(runtime::copy_of(part, bytes, memory))->data();
  }

  /// Once a result has taken a shard's buffer, that is no longer exclusive.
  void reuse_shards(const Arrays& arguments, int rank, Buffers& buffers) const {
    code_.reuse().hand_out([&](int result, int input) {
      const std::vector<SharedBuffer>* rows = rows_of(arguments[input], input);
      const bool is_spare = rows && (*rows)[rank]->memory() == memories_[rank] &&
                            is_exclusive(arguments[input], (*rows)[rank]);
      if (is_spare) buffers.results[result][rank] = (*rows)[rank];
      return is_spare;
    });
  }

  SharedBuffer allocate_result(std::size_t result, int rank) const {
    return runtime::Buffer::allocate(
        result_types_[result].bytes() / (layouts_[result] ? pmap_.size : 1), memories_[rank]);
  }

  Array result(std::size_t i, std::vector<SharedBuffer> by_rank) const {
    if (!layouts_[i]) return make_array(result_types_[i], by_rank.front(), row_devices_.front());
    for (std::int64_t row = 1; row < pmap_.size; ++row)
      std::swap(by_rank[row], by_rank[row * ranks_per_row_]);
    by_rank.resize(pmap_.size);
    return make_sharded(result_types_[i], layouts_[i], std::move(by_rank));
  }

  ir::Pmap pmap_;
  Location location_;
  std::int64_t ranks_per_row_;
  // By the launch's rank, which counts the devices of all processes.
  std::vector<Device> all_devices_;
  std::vector<int> own_rank_of_;
  /// By rank.
  std::vector<runtime::Memory> memories_;
  std::vector<Device> row_devices_;
  std::uint64_t hash_;
  lowering::CompiledProgram code_;
  std::vector<ir::Type> result_types_;
  /// Null for a result that is not mapped.
  std::vector<std::shared_ptr<const runtime::Layout>> layouts_;
};

}  // namespace

std::unique_ptr<Executable> on_many_devices(const ir::Program& program, const ir::Equation& pmap) {
  const SiteScope site(site_of(pmap));
  return std::make_unique<ManyDevices>(program, pmap, with_nan_checks(ir::device_program(pmap.op)));
}

}  // namespace weft::detail
