#include "weft/lowering/gpu/numbers.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "weft/ir/dims.h"
#include "weft/runtime/platform.h"

namespace weft::lowering {
namespace {

void* as_word(std::uint64_t bits) { return std::bit_cast<void*>(bits); }

/// Flags the inputs that some step can only read from memory.
std::vector<bool> find_read_from_memory(const Plan& plan, const GpuModule& module,
                                        const Graphs& graphs) {
  std::vector<bool> is_read(plan.inputs.size());
  const auto note = [&](BufferId buffer) {
    const auto [kind, index] = plan.memory.places[buffer];
    if (kind == Place::Kind::kInput) is_read[index] = true;
  };
  std::size_t end_of_graph = 0;
  for (std::size_t at = 0; at < plan.steps.size(); ++at) {
    const Step& step = plan.steps[at];
    end_of_graph = std::max(end_of_graph, at + graphs.steps[step.number]);
    if (module.is_absorbed[step.number]) continue;
    if (module.launches[step.number].empty()) std::ranges::for_each(step.reads, note);
    for (const GridLaunch& launch : module.launches[step.number]) {
      for (int i = 0; i < std::ssize(launch.buffers); ++i) {
        if (at < end_of_graph || std::ranges::count(launch.numbers, i) == 0)
          note(launch.buffers[i]);
      }
    }
  }
  return is_read;
}

}  // namespace

void GivenNumbers::append_for(const Plan& plan, const GridLaunch& launch, Addresses& words) const {
  for (const int i : launch.numbers) {
    const auto found = bits.find(plan.memory.places[launch.buffers[i]].index);
    const bool is_given = found != bits.end();
    words.insert(words.end(), {as_word(is_given ? 1 : 0), as_word(is_given ? found->second : 0)});
  }
}

NumberPassing::NumberPassing(Builder& builder, const Plan& plan, GpuModule& module,
                             const Graphs& graphs)
    : plan_(plan), must_be_in_memory_(find_read_from_memory(plan, module, graphs)) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
    if (must_be_in_memory_[i] && plan.types[plan.inputs[i]].rank() == 0) ++count;
  }
  if (count == 0) return;
  bytes_ = ir::ceil_div(count, kStoredNumbers) * kStoredNumbers * kBytesForNumber;
  storing_.kernel = static_cast<int>(module.kernel_names.size());
  storing_.grid =
      emit_storing_of_numbers(builder, module.kernel_names.emplace_back("store_numbers"));
}

GivenNumbers NumberPassing::hand_over(const runtime::Context& context,
                                      const runtime::cuda::Module& kernels,
                                      std::span<const int> on_host, Addresses& boundary,
                                      char* room) const {
  GivenNumbers given;
  Addresses stored;
  for (const int input : on_host) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, boundary[input], plan_.types[plan_.inputs[input]].bytes());
    if (must_be_in_memory_[input]) {
      boundary[input] = room + std::ssize(stored) * kBytesForNumber;
      stored.push_back(as_word(bits));
    } else {
      boundary[input] = nullptr;
      given.bits[input] = bits;
    }
  }
  for (std::int64_t first = 0; first < std::ssize(stored); first += kStoredNumbers) {
    Addresses words(1 + kStoredNumbers);
    words[0] = room + first * kBytesForNumber;
    std::copy_n(stored.begin() + first,
                std::min<std::int64_t>(kStoredNumbers, std::ssize(stored) - first), &words[1]);
    kernels.launch(address_of(context.device()).index, storing_.kernel, storing_.grid.blocks,
                   storing_.grid.threads, words.data(), static_cast<int>(words.size()));
  }
  return given;
}

}  // namespace weft::lowering
