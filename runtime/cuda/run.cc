#include "weft/runtime/cuda/run.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/runtime/cuda/gpu.h"
#include "weft/runtime/cuda/interlock.h"
#include "weft/runtime/cuda/matmul.h"
#include "weft/runtime/cuda/memory.h"
#include "weft/runtime/cuda/nccl_communicator.h"
#include "weft/runtime/cuda/pacer.h"
#include "weft/runtime/platform.h"

namespace weft::runtime::cuda {
namespace {

constexpr std::int64_t kAlignment = 64;

/// Host memory that nothing else uses. A check in a loop comes here on every trip, so each thread
/// keeps a small buffer, and takes another only inside a callback that has that one.
SharedBuffer host_buffer(std::int64_t bytes) {
  constexpr std::int64_t kKeptBytes = 512;
  if (bytes > kKeptBytes) return Buffer::allocate(bytes);
  thread_local SharedBuffer kept;
  if (kept.use_count() != 1) kept = Buffer::allocate(kKeptBytes);
  return kept;
}

/// This rank's group in each partition.
std::vector<std::vector<int>> groups_of(const Context& context, const Needs& needs) {
  std::vector<std::vector<int>> groups;
  for (const std::vector<Dims>& partition : needs.partitions) {
    if (partition.empty()) {
      std::vector<int>& all = groups.emplace_back(context.devices.size());
      std::iota(all.begin(), all.end(), 0);
    }
    for (const Dims& group : partition) {
      if (ir::contains(group, context.rank)) groups.emplace_back(group.begin(), group.end());
    }
  }
  return groups;
}

/// All ranks must have met since they last allocated, and they meet again at the end.
void queue_with_peers(const Context& context, NcclCommunicator& communicator,
                      const std::function<void()>& queue) {
  Gpu& gpu = Gpu::of(context);
  const QueueingCollectives interlock(communicator);
  const Pacer::Scope paced(gpu.pacer());
  const Gpu::Event earlier_work(gpu);
  try {
    queue();
    communicator.meet();
    // Another process needs this one's part even if this one goes on to exit.
    if (!std::ranges::all_of(context.devices, is_local)) gpu.wait(&communicator);
  } catch (...) {
    // The collectives of earlier launches can all finish, and their results are still wanted.
    try {
      earlier_work.wait(nullptr);
    } catch (const Error&) {
      communicator.abort();
      throw;
    }
    communicator.abort();
    throw;
  }
}

bool is_done(const Rehearsal& rehearsal, const NcclCommunicator& communicator) {
  Clique* const clique = communicator.clique(rehearsal.partition);
  return clique == nullptr || clique->has_rehearsed(rehearsal.key);
}

/// Zeros, in the arena if that is large enough.
SharedBuffer scratch_for(const Needs& needs, const Gpu& gpu, const SharedBuffer& arena) {
  const std::int64_t bytes = std::ranges::max(needs.rehearsals, {}, &Rehearsal::bytes).bytes;
  SharedBuffer scratch = bytes <= arena->bytes() ? arena : allocate(gpu.index(), bytes);
  if (bytes > 0) driver().fill_bytes(on_device(scratch->data()), 0, bytes, gpu.stream());
  return scratch;
}

void rehearse(Context& context, NcclCommunicator& communicator, const Needs& needs,
              const SharedBuffer& arena) {
  const SharedBuffer scratch = scratch_for(needs, Gpu::of(context), arena);
  for (const Rehearsal& rehearsal : needs.rehearsals) {
    if (communicator.holds_in_all(is_done(rehearsal, communicator))) continue;
    const std::vector<void*> buffers = detail::each(
        detail::joined(rehearsal.operands, rehearsal.results),
        [&](std::int64_t offset) -> void* { return static_cast<char*>(scratch->data()) + offset; });
    const HostFunction group = prepare_group(rehearsal.call, rehearsal.partition);
    queue_with_peers(context, communicator, [&] { group(context, buffers.data()); });
    communicator.clique(rehearsal.partition)->note_rehearsed(rehearsal.key);
  }
}

void run_with_collectives(Context context, const Needs& needs, const SharedBuffer& arena,
                          const std::function<void(Context&)>& queue_steps) {
  NcclCommunicator communicator(context, groups_of(context, needs));
  context.communicator = &communicator;
  const auto is_rehearsed = [&](const Rehearsal& one) { return is_done(one, communicator); };
  if (!communicator.holds_in_all(std::ranges::all_of(needs.rehearsals, is_rehearsed))) {
    leave_room_for_libraries(Gpu::of(context).index());
    communicator.connect();
    rehearse(context, communicator, needs, arena);
  }
  queue_with_peers(context, communicator, [&] { queue_steps(context); });
}

}  // namespace

void run(const Context& context, const Module& module, const Needs& needs,
         const std::function<void(Context& context, char* arena)>& queue_steps) {
  Gpu& gpu = Gpu::of(context);
  const Gpu::Scope scope(gpu);
  module.load(gpu.index());
  if (needs.uses_blas) start_blas(gpu.index());
  const SharedBuffer arena = allocate(gpu.index(), needs.arena_bytes);
  const auto queue = [&](Context& ready) { queue_steps(ready, static_cast<char*>(arena->data())); };
  if (!needs.partitions.empty()) return run_with_collectives(context, needs, arena, queue);
  Context alone = context;
  queue(alone);
}

void queue_copy(const Context& context, void* target, const void* source, std::int64_t bytes) {
  if (bytes == 0 || target == source) return;
  driver().copy(on_device(target), on_device(source), bytes, Gpu::of(context).stream());
}

void queue_store(const Context& context, void* target, std::int32_t value) {
  driver().fill_words(on_device(target), value, 1, Gpu::of(context).stream());
}

void wait_for_steps(const Context& context) { Gpu::of(context).wait(context.communicator); }

void read_back(const Context& context, void* target, const void* source, std::int64_t bytes) {
  download(target, Gpu::of(context).index(), source, bytes);
}

HostFunction through_host(HostFunction function, std::vector<std::int64_t> operand_bytes,
                          std::vector<std::int64_t> result_bytes) {
  const std::size_t operands = operand_bytes.size();
  std::vector<std::int64_t> sizes = std::move(operand_bytes);
  sizes.insert(sizes.end(), result_bytes.begin(), result_bytes.end());
  std::vector<std::int64_t> offsets = {0};
  for (const std::int64_t size : sizes) {
    offsets.push_back(offsets.back() + ir::ceil_div(size, kAlignment) * kAlignment);
  }
  return [function = std::move(function), sizes, offsets, operands](Context& context,
                                                                    void* const* buffers) {
    const SharedBuffer copies = host_buffer(offsets.back());
    std::vector<void*> addresses;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      addresses.push_back(static_cast<char*>(copies->data()) + offsets[i]);
      if (i < operands) read_back(context, addresses[i], buffers[i], sizes[i]);
    }
    const ir::FlushSubnormals flush;
    function(context, addresses.data());
    for (std::size_t i = operands; i < sizes.size(); ++i) {
      upload(Gpu::of(context).index(), buffers[i], addresses[i], sizes[i]);
    }
  };
}

}  // namespace weft::runtime::cuda
