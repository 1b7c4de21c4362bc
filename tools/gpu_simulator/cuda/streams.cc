// The driver's entry points for streams and events.
#include "tools/gpu_simulator/cuda/driver.h"

using namespace gpu_simulator;

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return context_call(__func__, [&](Context& context) {
    if (flags != CU_STREAM_NON_BLOCKING) {
      refuse(CUDA_ERROR_INVALID_VALUE, "blocking-stream",
             "create streams with CU_STREAM_NON_BLOCKING");
    }
    CUstream& result = out(stream);
    result = create_stream(context);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return context_call(__func__, [&](Context& context) {
    own(stream_handles(), stream, context);
    stream_handles().remove(stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return context_call(__func__,
                      [&](Context& context) { synchronise(own_stream(stream, context).end()); });
}

CUresult cuStreamQuery(CUstream stream) {
  return context_call(__func__, [&](Context& context) {
    if (!query(own_stream(stream, context).end())) answer(CUDA_ERROR_NOT_READY);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return context_call(__func__, [&](Context& context) {
    if (flags != 0) refuse(CUDA_ERROR_INVALID_VALUE, "bad-argument", "the flags must be 0");
    Stream& waiting = own_stream(stream, context);
    const Mark mark = objects().events.at(event)->mark;
    if (mark.stream != nullptr) waiting.enqueue({.name = "cuStreamWaitEvent", .awaited = mark});
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return context_call(__func__, [&](Context& context) {
    CUevent& result = out(event);
    result = objects().events.add(std::make_shared<Event>(Event{context}));
  });
}

CUresult cuEventDestroy(CUevent event) {
  return context_call(__func__, [&](Context& context) {
    own(objects().events, event, context);
    objects().events.remove(event);
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return context_call(__func__, [&](Context& context) {
    own(objects().events, event, context)->mark = own_stream(stream, context).end();
  });
}

CUresult cuEventQuery(CUevent event) {
  return context_call(__func__, [&](Context&) {
    if (!query(objects().events.at(event)->mark)) answer(CUDA_ERROR_NOT_READY);
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return context_call(__func__, [&](Context&) {
    const Mark mark = objects().events.at(event)->mark;  // It may be recorded again meanwhile.
    synchronise(mark);
  });
}
