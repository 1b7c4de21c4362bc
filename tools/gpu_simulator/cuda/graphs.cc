// The driver's entry points for graphs. A graph is the work that one stream was given while it was
// captured, with the addresses and numbers of that time.
#include <utility>

#include "tools/gpu_simulator/cuda/driver.h"
#include "tools/gpu_simulator/machine/tally.h"

using namespace gpu_simulator;

namespace {

/// A graph takes memory on the GPU when it is uploaded, which its first launch does at the latest.
void upload(Graph& graph, const Stream& stream) {
  stream.check_not_capturing("another graph");
  if (!graph.is_uploaded) check_may_stall(Exchange::Stall::kAllocating, graph.context.device);
  graph.is_uploaded = true;
}

}  // namespace

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return context_call(__func__, [&](Context& context) {
    if (handle == nullptr || handle == CU_STREAM_LEGACY) {
      refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "bad-capture",
             "the legacy stream cannot be captured");
    }
    if (mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) {
      refuse(CUDA_ERROR_INVALID_VALUE, "bad-capture",
             "use CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, which leaves other threads alone");
    }
    Stream& stream = own_stream(handle, context);
    if (stream.captured || own_capture() != nullptr) {
      refuse(CUDA_ERROR_ILLEGAL_STATE, "bad-capture", "a capture has already begun");
    }
    stream.captured.emplace();
    own_capture() = &stream;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return context_call(__func__, [&](Context& context) {
    Stream& stream = own_stream(handle, context);
    if (own_capture() != &stream) {
      refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "bad-capture",
             "this thread is not capturing the stream");
    }
    CUgraph& result = out(graph);
    own_capture() = nullptr;
    for (Work& work : *stream.captured) work.takes_entry = &work == stream.captured->data();
    result = objects().captures.add(
        std::make_shared<Graph>(Graph{context, std::exchange(stream.captured, {}).value()}));
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return context_call(__func__, [&](Context& context) {
    own(objects().captures, graph, context);
    objects().captures.remove(graph);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return context_call(__func__, [&](Context& context) {
    if (flags != 0) refuse(CUDA_ERROR_INVALID_VALUE, "not-simulated", "the flags must be 0");
    const auto captured = own(objects().captures, graph, context);
    check_may_stall(Exchange::Stall::kAllocating, context.device);
    CUgraphExec& result = out(executable);
    result = objects().graphs.add(std::make_shared<Graph>(*captured));
    ++tally().totals.graphs_made;
  });
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return context_call(__func__, [&](Context& context) {
    upload(*own(objects().graphs, executable, context), own_stream(stream, context));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return context_call(__func__, [&](Context& context) {
    const auto graph = own(objects().graphs, executable, context);
    Stream& stream = own_stream(handle, context);
    for (const Work& work : graph->work) {
      if (work.kernel != nullptr) own(objects().functions, work.kernel, context);
    }
    upload(*graph, stream);
    for (const Work& work : graph->work) stream.enqueue(work);
    ++tally().totals.graph_launches;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return context_call(__func__, [&](Context& context) {
    own(objects().graphs, executable, context);
    check_may_stall(Exchange::Stall::kAllocating, context.device);
    objects().graphs.remove(executable);
  });
}
