#include "weft/core/execute/many_devices.h"

#include <algorithm>
#include <exception>
#include <functional>
#include <numeric>
#include <string>

#include "weft/base/large_stack.h"
#include "weft/base/lists.h"
#include "weft/core/execute/executables.h"
#include "weft/core/execute/nan_check.h"
#include "weft/core/execute/ranks.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/device_program.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/communicator.h"
#include "weft/runtime/cpu/launch.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/profile.h"
#include "weft/runtime/transfer.h"

namespace weft::detail {
namespace {

constexpr int kMaxRanksRunForNothing = 64;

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

/// Where a block starts in the whole array, in elements, if it is all there and in one piece.
std::optional<std::int64_t> offset_of_block(const runtime::Layout& layout, int shard,
                                            const Shape& whole) {
  if (layout.is_repeated) return 0;
  if (ir::drop(layout.block, {0}) != ir::drop(whole, {0}) ||
      runtime::extents_of(layout, shard, whole) != layout.block) {
    return std::nullopt;
  }
  return layout.origins[shard][0] * ir::product(ir::drop(whole, {0}));
}

/// For ranks in several processes. The lists are padded to one length.
std::vector<ir::Choices> choices_of_all(runtime::Communicator& host, int rank, int ranks,
                                        ir::Choices own) {
  std::vector<int> members(ranks);
  std::iota(members.begin(), members.end(), 0);
  const runtime::Group everyone{members, rank};
  std::int64_t length = std::ssize(own);
  host.all_reduce(everyone, runtime::Reduction::kMax, {i64, 1, &length, &length});
  own.resize(length);
  ir::Choices all(ranks * length);
  if (length > 0) host.all_gather(everyone, {i32, length, own.data(), all.data()});
  return each(members, [&](int member) { return part(all, member * length, length); });
}

Launch launch_of(const ir::Program& program, const ir::Equation& equation) {
  const auto& pmap = equation.op.as<ir::Pmap>();
  const std::int64_t ranks_per_row = ir::ranks_per_row(equation.op.programs()[0]);
  Launch launch{
      .site = site_of(equation),
      .devices = rank_devices(pmap, ranks_per_row),
      .operands = {},
      .results = {},
      .result_types = program.types(equation.outputs),
      .script = [op =
                     equation.op] { return ir::Script::of(ir::map_programs(op, with_nan_checks)); },
      .ranks_per_block = ranks_per_row};
  if (pmap.devices.empty()) {
    launch.check = [rows = pmap.size, ranks_per_row] { check_enough_devices(rows, ranks_per_row); };
  }
  std::vector<Device> rows;
  for (std::size_t rank = 0; rank < launch.devices.size(); rank += ranks_per_row) {
    if (runtime::is_local(launch.devices[rank])) rows.push_back(launch.devices[rank]);
  }
  const auto by_rows = [&](const ir::Type& type) {
    return std::make_shared<const runtime::Layout>(runtime::layout_by_rows(rows, type.shape));
  };
  const Sharding whole(Mesh(rows, {{"rows", pmap.size}}), {});
  for (int i = 0; i < pmap.in_mapped.size(); ++i) {
    const ir::Type& type = program.type(equation.inputs[i]);
    launch.operands.push_back(pmap.in_mapped[i] != 0 ? by_rows(type)
                                                     : std::make_shared<runtime::Layout>(
                                                           runtime::layout_of(whole, type.shape)));
  }
  for (int i = 0; i < pmap.out_mapped.size(); ++i) {
    launch.results.push_back(pmap.out_mapped[i] != 0 ? by_rows(launch.result_types[i]) : nullptr);
  }
  return launch;
}

}  // namespace

struct ManyDevices::Buffers {
  /// For each rank, those of its operands and then of its results.
  std::vector<void*> addresses;
  /// The positions of the operands that GPUs get as numbers.
  std::vector<int> on_host;
  std::vector<SharedBuffer> copies;
  /// For each result, by rank.
  std::vector<std::vector<SharedBuffer>> results;
};

ManyDevices::Code::Code(ir::Program text, std::span<const Device> devices)
    : program(std::move(text)), hash(hash_for_other_processes(program, devices)) {}

const lowering::CompiledProgram& ManyDevices::Code::compiled_for(Device device) const {
  return compiled.get([&] {
    return std::make_unique<lowering::CompiledProgram>(
        program, lowering::target_of(runtime::platform_of(device)));
  });
}

ManyDevices::ManyDevices(const ir::Program& device_program, Launch launch)
    : launch_(std::move(launch)),
      first_device_(*std::ranges::find_if(launch_.devices, runtime::is_local)),
      code_(device_program, launch_.devices),
      result_bytes_(each(device_program.output_types(), std::mem_fn(&ir::Type::bytes))) {
  for (const Device device : launch_.devices) {
    own_rank_of_.push_back(ranks());
    if (runtime::is_local(device)) memories_.push_back(runtime::memory_of(device));
  }
}

Arrays ManyDevices::run(Arrays arguments, const RunOptions& options) const {
  const CallSite site(launch_.site.operation, launch_.site.location);
  if (MessageRecorder* recorder = MessageRecorder::current()) {
    return run_recorded(arguments, options, *recorder);
  }
  return launch(
      arguments, options.precision, [this] { return &code_; },
      [](runtime::Context& /*context*/, const auto& run_rank) { run_rank(); });
}

const ir::Script& ManyDevices::script() const {
  return script_.get([&] { return std::make_unique<ir::Script>(on_large_stack(launch_.script)); });
}

/// Many ranks on a few cores take long, so they do not run if nothing could tell that they had.
bool ManyDevices::can_skip(const RunOptions& options) const {
  return !options.needs_results && ranks() > kMaxRanksRunForNothing &&
         ranks() == std::ssize(launch_.devices) && !code_.program.has_effects() &&
         !code_.program.has_user_ops() && !runtime::is_profiling() && !script().needs_choices();
}

/// Messages that the program alone tells are recorded first, so that too many fail at once.
Arrays ManyDevices::run_recorded(Arrays& arguments, const RunOptions& options,
                                 MessageRecorder& recorder) const {
  if (can_skip(options)) {
    if (launch_.check) launch_.check();
    recorder.add(script());
    return each(launch_.result_types, [&](const ir::Type& type) {
      return make_array(type, runtime::Buffer::allocate(type.bytes()), first_device_);
    });
  }
  const auto prepare = [&]() -> const Code* {
    if (script().needs_choices()) {
      return &noting_code_.get(
          [&] { return std::make_unique<Code>(script().noting(), launch_.devices); });
    }
    recorder.add(script());
    return &code_;
  };
  std::vector<ir::Choices> choices(launch_.devices.size());
  const auto around_rank = [&](runtime::Context& context, const auto& run_rank) {
    if (!script().needs_choices()) return run_rank();
    runtime::Communicator& host = *context.communicator;
    ir::Choices own = recorder.choices_during(script(), run_rank);
    if (script().ranks() == ranks()) {
      choices[context.rank] = std::move(own);
      return;
    }
    auto all = choices_of_all(host, context.rank, script().ranks(), std::move(own));
    if (own_rank_of_[context.rank] == 0) choices = std::move(all);
  };
  Arrays results = launch(arguments, options.precision, prepare, around_rank);
  if (script().needs_choices()) recorder.add(script(), choices);
  return results;
}

/// `prepare` gives the code, and `around_rank` is given a function that runs it for one rank.
template <class Prepare, class AroundRank>
Arrays ManyDevices::launch(Arrays& arguments, Precision precision, const Prepare& prepare,
                           const AroundRank& around_rank) const {
  const Code* code = &code_;
  const lowering::CompiledProgram* compiled = nullptr;
  Buffers buffers;
  try {
    if (launch_.check) launch_.check();
    code = prepare();
    compiled = &code->compiled_for(first_device_);
    buffers = buffers_for(arguments, compiled->reuse());
  } catch (...) {
    // The other processes must learn of this, or they would pair their launch with the next one.
    runtime::launch(launch_.devices, code->hash,
                    [error = std::current_exception()](auto&) { std::rethrow_exception(error); });
  }
  const std::size_t width = arguments.size() + result_bytes_.size();
  // What is captured by reference would cost each device's thread one more cache miss.
  runtime::launch(
      launch_.devices, code->hash,
      [this, compiled, around_rank, precision, width, addresses = buffers.addresses.data(),
       on_host = std::span<const int>(buffers.on_host)](runtime::Context& context) {
        context.devices = launch_.devices;
        context.precision = precision;
        around_rank(context, [&] {
          compiled->run(context, addresses + own_rank_of_[context.rank] * width, on_host);
        });
      });

  Arrays results;
  results.reserve(result_bytes_.size());
  for (std::size_t i = 0; i < result_bytes_.size(); ++i) {
    results.push_back(result(i, std::move(buffers.results[i])));
  }
  return results;
}

ManyDevices::Buffers ManyDevices::buffers_for(Arrays& arguments,
                                              const lowering::Reuse& reuse) const {
  const std::size_t width = arguments.size() + result_bytes_.size();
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
  buffers.results.reserve(result_bytes_.size());
  for (std::size_t i = 0; i < result_bytes_.size(); ++i) buffers.results.emplace_back(ranks());
  // The ranks of an inner pmap all read the same row.
  if (launch_.ranks_per_block == 1 && std::ranges::any_of(arguments, is_only_handle)) {
    for (int rank = 0; rank < ranks(); ++rank) reuse_shards(arguments, rank, reuse, buffers);
  }
  for (std::size_t i = 0; i < result_bytes_.size(); ++i) {
    for (int rank = 0; rank < ranks(); ++rank) {
      SharedBuffer& buffer = buffers.results[i][rank];
      if (!buffer) buffer = runtime::Buffer::allocate(result_bytes_[i], memories_[rank]);
      buffers.addresses[rank * width + arguments.size() + i] = buffer->data();
    }
  }
  return buffers;
}

/// Where a rank finds its part of an argument. That is read where it lies if the rank can, and else
/// from a buffer that is added to `copies`.
void* ManyDevices::operand_address(Array& argument, int position, int rank,
                                   std::vector<SharedBuffer>& copies) const {
  const runtime::Layout& layout = *launch_.operands[position];
  const runtime::Memory memory = memories_[rank];
  const auto shard = static_cast<int>(rank / launch_.ranks_per_block);
  const auto keep = [&](SharedBuffer copy) { return copies.emplace_back(std::move(copy))->data(); };
  if (const SharedBuffer* own = matching_shard(argument, layout, shard)) {
    return (*own)->memory() == memory ? (*own)->data() : keep(runtime::moved_to(memory, *own));
  }
  // Earlier ranks may read the shards of an argument that is now replaced by a gathered one.
  if (const DataNode* data = data_of(argument))
    copies.insert(copies.end(), data->shards.begin(), data->shards.end());
  const SharedBuffer& whole = whole_buffer(argument, memory_of(argument));
  const std::optional<std::int64_t> offset = offset_of_block(layout, shard, argument.shape());
  if (!offset) return keep(runtime::extract_block(layout, shard, argument.type(), whole));
  const runtime::BufferAt part{whole, *offset * itemsize(argument.dtype())};
  // A GPU's kernels count on aligned buffers.
  if (whole->memory() == memory && (memory.is_host() || *offset == 0)) return part.address();
  return keep(runtime::copy_of(part, ir::Type{argument.dtype(), layout.block}.bytes(), memory));
}

/// Once a result has taken a shard's buffer, that is no longer exclusive.
void ManyDevices::reuse_shards(const Arrays& arguments, int rank, const lowering::Reuse& reuse,
                               Buffers& buffers) const {
  reuse.hand_out([&](int result, int input) {
    const SharedBuffer* own = matching_shard(arguments[input], *launch_.operands[input], rank);
    // Several ranks may read one shard of a repeated array, unless each has its own.
    const bool is_spare = own && std::ssize(data_of(arguments[input])->shards) == ranks() &&
                          (*own)->memory() == memories_[rank] &&
                          is_exclusive(arguments[input], *own);
    if (is_spare) buffers.results[result][rank] = *own;
    return is_spare;
  });
}

Array ManyDevices::result(std::size_t i, std::vector<SharedBuffer> by_rank) const {
  const SharedLayout& layout = launch_.results[i];
  if (!layout) return make_array(launch_.result_types[i], by_rank.front(), first_device_);
  for (std::size_t block = 1; block < layout->devices.size(); ++block) {
    std::swap(by_rank[block], by_rank[block * launch_.ranks_per_block]);
  }
  by_rank.resize(layout->devices.size());
  return make_sharded(launch_.result_types[i], layout, std::move(by_rank));
}

std::unique_ptr<Executable> on_many_devices(const ir::Program& program, const ir::Equation& pmap) {
  const SiteScope site(site_of(pmap));
  return std::make_unique<ManyDevices>(with_nan_checks(ir::device_program(pmap.op)),
                                       launch_of(program, pmap));
}

}  // namespace weft::detail
