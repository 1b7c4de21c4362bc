#include "weft/runtime/cuda/gpu.h"

#include <exception>
#include <tuple>

#include "weft/runtime/communicator.h"
#include "weft/runtime/cuda/discovery.h"
#include "weft/runtime/cuda/pacer.h"
#include "weft/runtime/cuda/per_gpu.h"
#include "weft/runtime/cuda/poll.h"
#include "weft/runtime/cuda/staging.h"

namespace weft::runtime::cuda {
namespace {

constinit thread_local bool is_capturing = false;

}  // namespace

Gpu& Gpu::at(int index) {
  static auto& gpus = *new PerGpu<Gpu>;
  return gpus[index].get([&] { return std::unique_ptr<Gpu>(new Gpu(index)); });
}

Gpu::Gpu(int index) : index_(index), pacer_(std::make_unique<Pacer>(*this)) {
  const BetweenCollectives interlock;
  CUdevice device = 0;
  driver().device(&device, ordinal_of(index));
  // cuBLAS and NCCL work in the primary context.
  driver().retain_context(&context_, device);
  const Scope scope(*this);
  driver().create_stream(&stream_, CU_STREAM_NON_BLOCKING);
  driver().create_stream(&capture_stream_, CU_STREAM_NON_BLOCKING);
  staging_ = std::make_unique<Staging>(*this);
}

CUstream Gpu::stream() const {
  if (is_capturing) return capture_stream_;
  pacer_->make_room();
  return stream_;
}

std::shared_ptr<CUgraph_st> Gpu::capture(const std::function<void()>& queue) {
  const std::scoped_lock lock(capture_mutex_);
  driver().begin_capture(capture_stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  is_capturing = true;
  std::exception_ptr failure;
  try {
    queue();
  } catch (...) {
    failure = std::current_exception();
  }
  is_capturing = false;
  CUgraph graph = nullptr;
  const CUresult status = driver().end_capture.unchecked(capture_stream_, &graph);
  std::shared_ptr<CUgraph_st> owner(graph, [](CUgraph used) {
    if (used != nullptr) std::ignore = driver().destroy_capture.unchecked(used);
  });
  if (failure) std::rethrow_exception(failure);
  check(status, "cuStreamEndCapture");
  return owner;
}

// A destructor cannot report. What makes one of these calls fail makes the next call fail too.

Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  std::ignore = driver().pop_context.unchecked(&popped);
}

Gpu::Event::Event(Gpu& gpu) : gpu_(gpu) {
  const Scope scope(gpu);
  CUevent event = nullptr;
  driver().create_event(&event, CU_EVENT_DISABLE_TIMING);
  event_.reset(event, [context = gpu.context_](CUevent finished) {
    if (driver().push_context.unchecked(context) != CUDA_SUCCESS) return;
    std::ignore = driver().destroy_event.unchecked(finished);
    CUcontext popped = nullptr;
    std::ignore = driver().pop_context.unchecked(&popped);
  });
  driver().record_event(event, gpu.stream_);
}

void Gpu::Event::wait(Communicator* peers) const {
  const Scope scope(gpu_);
  poll_until(peers, [&] {
    gpu_.cliques_.throw_if_broken();
    const CUresult status = driver().query_event.unchecked(event_.get());
    if (status == CUDA_ERROR_NOT_READY) return false;
    check(status, "cuEventQuery");
    return true;
  });
}

void Gpu::Event::precede(const Gpu& other) const {
  const Scope scope(other);
  driver().stream_waits_for(other.stream_, event_.get(), 0);
}

void Gpu::wait(Communicator* peers) {
  if (cliques_.has_any()) return Event(*this).wait(peers);
  const Scope scope(*this);
  driver().synchronize_stream(stream_);
}

void Gpu::wait_for_all_streams() {
  const BetweenCollectives interlock;
  // Unlike the driver's wait, this one ends if a collective has failed.
  wait();
  // The driver refuses while any stream is captured.
  const std::scoped_lock lock(capture_mutex_);
  const Scope scope(*this);
  driver().synchronize_context();
}

}  // namespace weft::runtime::cuda
