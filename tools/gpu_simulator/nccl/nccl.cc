// NCCL's entry points.
#include <algorithm>
#include <cstring>
#include <utility>

#include <nccl.h>

#include "tools/gpu_simulator/nccl/group.h"

namespace gpu_simulator::nccl {
namespace {

auto& communicators() {
  static auto& table = *new Handles<ncclComm_t, Communicator, ncclInvalidArgument>("communicator");
  return table;
}

template <class T>
T& out(T* pointer) {
  return pointee(pointer, ncclInvalidArgument);
}

template <class Body>
ncclResult_t nccl_call(const char* function, const Body& body) {
  return enter(function, ncclUnhandledCudaError, [&] {
    try {
      body();
    } catch (const Refusal& refusal) {
      if (*refusal.rule != '\0') last_error() = refusal.message;
      throw;
    }
  });
}

/// For a call that may be in a group, whose end then reports its failure too.
template <class Body>
ncclResult_t grouped_call(const char* function, const Body& body) {
  const ncclResult_t status = nccl_call(function, [&] {
    body();
    submit_group();
  });
  if (status != ncclSuccess && status != ncclInProgress) {
    const std::scoped_lock lock(machine_lock());
    spoil_group(status);
  }
  return status;
}

bool is_blocking(const ncclConfig_t* config, bool otherwise) {
  if (config == nullptr) return otherwise;
  if (config->magic != 0xcafebeef)
    refuse(ncclInvalidArgument, "bad-argument", "start from NCCL_CONFIG_INITIALIZER");
  return config->blocking == NCCL_CONFIG_UNDEF_INT ? otherwise : config->blocking != 0;
}

void add_rank(ncclComm_t& handle, Context& context, const std::string& folder, int size, int rank,
              bool blocks) {
  if (rank < 0 || rank >= size)
    refuse(ncclInvalidArgument, "bad-argument", "there is no rank {} among {}", rank, size);
  check_may_stall(Exchange::Stall::kAllocating, context.device);
  const auto communicator = Communicator::create(context, {folder, "all", rank}, size, blocks);
  handle = communicators().add(communicator);
  add_to_group(communicator, [communicator] { return Communicator::meet(communicator); });
}

ncclResult_t init_rank(const char* function, ncclComm_t* handle, int size, const ncclUniqueId& id,
                       int rank, const ncclConfig_t* config) {
  return grouped_call(function, [&] {
    const std::string folder(id.internal, strnlen(id.internal, sizeof(id.internal)));
    if (!is_folder_name(folder))
      refuse(ncclInvalidArgument, "bad-argument", "the id is not from ncclGetUniqueId");
    add_rank(out(handle), current_context(), folder, size, rank, is_blocking(config, true));
  });
}

/// One rank's part in a split. The new handle appears only when that is complete.
struct Split {
  struct Choice {
    int color, key;
  };

  bool operator()() {
    while (std::ssize(choices) < parent->size) {
      const Message message = parent->take(static_cast<int>(choices.size()), subject);
      if (!message) return false;
      choices.push_back(header_of<Choice>(message));
    }
    if (choices[parent->rank()].color == NCCL_SPLIT_NOCOLOR) return true;
    if (!child) create_child();
    if (!meeting()) return false;
    *handle = communicators().add(child);
    return true;
  }

  void create_child() {
    const auto [color, key] = choices[parent->rank()];
    int size = 0, rank = 0;
    for (int other = 0; other < parent->size; ++other) {
      if (choices[other].color != color) continue;
      ++size;
      if (std::pair(choices[other].key, other) < std::pair(key, parent->rank())) ++rank;
    }
    const Mailbox box{parent->box.folder,
                      fmt::format("{}.{}.{}", parent->box.clique, subject, color), rank};
    child = Communicator::create(parent->context, box, size, blocks);
    meeting = Communicator::meet(child);
  }

  std::shared_ptr<Communicator> parent;
  std::string subject;
  bool blocks;
  ncclComm_t* handle;
  std::vector<Choice> choices = {};
  std::shared_ptr<Communicator> child = {};
  Task meeting = {};
};

ncclResult_t communicate(Signature signature, const void* input, void* output, ncclComm_t handle,
                         cudaStream_t stream) {
  return grouped_call(signature.name(), [&] {
    const auto communicator = communicators().at(handle);
    check_usable(*communicator);
    communicator->context.check_fault();
    if (!communicator->has_met()) {
      refuse(ncclInvalidUsage, "mixed-group",
             "the group that makes this communicator has not ended");
    }
    const auto operation = std::make_shared<Operation>(
        Operation{communicator, &own_stream(stream, communicator->context), signature,
                  address_of(input), address_of(output)});
    operation->check();
    add_to_group(operation);
  });
}

}  // namespace
}  // namespace gpu_simulator::nccl

using namespace gpu_simulator;
using namespace gpu_simulator::nccl;
using Kind = Signature::Kind;

ncclResult_t ncclGetVersion(int* version) {
  return nccl_call(__func__, [&] {
    out(version) = settings().nccl_version == 0 ? NCCL_VERSION_CODE : settings().nccl_version;
  });
}

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr const char* kTexts[] = {"no error",       "unhandled CUDA error", "system error",
                                    "internal error", "invalid argument",     "invalid usage",
                                    "remote error",   "in progress"};
  return result >= ncclSuccess && result <= ncclInProgress ? kTexts[result] : "unknown result";
}

const char* ncclGetLastError(ncclComm_t /*communicator*/) {
  const std::scoped_lock lock(machine_lock());
  thread_local char text[1024];
  text[last_error().copy(text, sizeof(text) - 1)] = '\0';
  return text;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return nccl_call(__func__, [&] {
    out(id) = {};
    new_folder_name().copy(id->internal, sizeof(id->internal));
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* handle, int size, ncclUniqueId id, int rank) {
  return init_rank(__func__, handle, size, id, rank, nullptr);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return init_rank(__func__, handle, size, id, rank, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* handles, int size, const int* devices) {
  return grouped_call(__func__, [&] {
    std::vector<Context*> contexts;
    for (int rank = 0; rank < size; ++rank) {
      Context* const context = &context_of_device(devices == nullptr ? rank : devices[rank]);
      if (std::ranges::count(contexts, context) > 0)
        refuse(ncclInvalidUsage, "repeated-device", "GPU {} is listed twice", context->device);
      check_may_stall(Exchange::Stall::kAllocating, context->device);
      contexts.push_back(context);
    }
    const std::string folder = new_folder_name();
    for (int rank = 0; rank < size; ++rank)
      add_rank((&out(handles))[rank], *contexts[rank], folder, size, rank, true);
  });
}

ncclResult_t ncclCommSplit(ncclComm_t handle, int color, int key, ncclComm_t* result,
                           ncclConfig_t* config) {
  return grouped_call(__func__, [&] {
    const auto parent = communicators().at(handle);
    check_usable(*parent);
    if (!parent->unfinished.empty())
      refuse(ncclInvalidUsage, "split-in-flight",
             "the communicator has operations that nobody has waited for");
    out(result) = nullptr;
    add_to_group(parent, [=, blocks = is_blocking(config, parent->is_blocking)] {
      const std::string subject = fmt::format("split{}", parent->splits++);
      for (int peer = 0; peer < parent->size; ++peer)
        parent->post(peer, subject, message_of(Split::Choice{color, key}));
      return with_deadline("call ncclCommSplit", Split{parent, subject, blocks, result});
    });
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  return nccl_call(__func__, [&] { out(state) = poll(*communicators().at(handle)); });
}

ncclResult_t ncclCommCount(ncclComm_t handle, int* size) {
  return nccl_call(__func__, [&] { out(size) = communicators().at(handle)->size; });
}

ncclResult_t ncclCommUserRank(ncclComm_t handle, int* rank) {
  return nccl_call(__func__, [&] { out(rank) = communicators().at(handle)->rank(); });
}

ncclResult_t ncclCommAbort(ncclComm_t handle) {
  return nccl_call(__func__, [&] {
    if (handle == nullptr) return;
    const auto communicator = communicators().at(handle);
    if (communicator->user_is_blocked)
      refuse(ncclInvalidUsage, "two-threads",
             "another thread is inside a call on this communicator");
    // A GPU would have finished by now whatever needs no missing rank.
    for (const auto& [stream, mark] : communicator->last_work) run_unobserved(mark);
    communicator->close();
    communicators().remove(handle);
    for (const auto& [stream, mark] : communicator->last_work) run_unobserved(mark);
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  return nccl_call(__func__, [&] {
    if (handle == nullptr) return;
    const auto communicator = communicators().at(handle);
    check_usable(*communicator);
    communicators().remove(handle);
    for (const auto& [stream, mark] : communicator->last_work) synchronise(mark);
    communicator->close();
  });
}

ncclResult_t ncclGroupStart() {
  return nccl_call(__func__, [] { ++open_groups(); });
}

ncclResult_t ncclGroupEnd() {
  if (open_groups() == 0) {
    return nccl_call(
        __func__, [] { refuse(ncclInvalidUsage, "unmatched", "this thread has no open group"); });
  }
  --open_groups();  // The group ends even if this call is told to fail.
  const ncclResult_t status = nccl_call(__func__, submit_group);
  const std::scoped_lock lock(machine_lock());
  if (open_groups() == 0) drop_group();
  return status;
}

ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream) {
  return communicate({Kind::kAllReduce, count, type, op}, input, output, handle, stream);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t handle, cudaStream_t stream) {
  return communicate({Kind::kReduceScatter, count, type, op}, input, output, handle, stream);
}

ncclResult_t ncclAllGather(const void* input, void* output, size_t count, ncclDataType_t type,
                           ncclComm_t handle, cudaStream_t stream) {
  return communicate({Kind::kAllGather, count, type}, input, output, handle, stream);
}

ncclResult_t ncclBroadcast(const void* input, void* output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t handle, cudaStream_t stream) {
  return communicate({Kind::kBroadcast, count, type, ncclSum, root}, input, output, handle, stream);
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t handle, cudaStream_t stream) {
  return communicate({Kind::kSend, count, type, ncclSum, peer}, input, nullptr, handle, stream);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t handle,
                      cudaStream_t stream) {
  return communicate({Kind::kRecv, count, type, ncclSum, peer}, nullptr, output, handle, stream);
}
