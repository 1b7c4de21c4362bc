// The driver, cuBLAS and NCCL, loaded at run time and typed by their own headers. Internal.
#pragma once

#include <string>
#include <vector>

#include <cublas_v2.h>
#include <cuda.h>
#include <nccl.h>

#include "weft/base/shared_library.h"
#include "weft/runtime/cuda/folders.h"

namespace weft::runtime::cuda {

/// Each throws `Error` unless the status that `function` gave is a success.
void check(CUresult status, const char* function);
void check(cublasStatus_t status, const char* function);
void check(ncclResult_t status, const char* function);

template <class Signature>
class Entry;

/// A function of one of the libraries. A call checks the status.
template <class Status, class... Args>
class Entry<Status(Args...)> {
 public:
  Entry(const detail::SharedLibrary& library, const char* name)
      : function_(reinterpret_cast<Status (*)(Args...)>(library.find(name))), name_(name) {}

  void operator()(Args... args) const { check(function_(args...), name_); }
  /// For a caller that expects some other result.
  [[nodiscard]] Status unchecked(Args... args) const { return function_(args...); }

 private:
  Status (*function_)(Args...);
  const char* name_;
};

// The headers rename many functions, such as cuMemAlloc to cuMemAlloc_v2. The extra step makes the
// text follow.
#define WEFT_TEXT_OF(function) #function
#define WEFT_ENTRY(member, function) \
  Entry<decltype(function)> member { library, WEFT_TEXT_OF(function) }

struct Driver {
  detail::SharedLibrary library{"the NVIDIA driver", {"libcuda.so.1"}};
  WEFT_ENTRY(init, cuInit);
  WEFT_ENTRY(version, cuDriverGetVersion);
  WEFT_ENTRY(error_name, cuGetErrorName);
  WEFT_ENTRY(error_text, cuGetErrorString);
  WEFT_ENTRY(device_count, cuDeviceGetCount);
  WEFT_ENTRY(device, cuDeviceGet);
  WEFT_ENTRY(device_name, cuDeviceGetName);
  WEFT_ENTRY(device_attribute, cuDeviceGetAttribute);
  WEFT_ENTRY(retain_context, cuDevicePrimaryCtxRetain);
  WEFT_ENTRY(push_context, cuCtxPushCurrent);
  WEFT_ENTRY(pop_context, cuCtxPopCurrent);
  WEFT_ENTRY(synchronize_context, cuCtxSynchronize);
  WEFT_ENTRY(create_stream, cuStreamCreate);
  WEFT_ENTRY(synchronize_stream, cuStreamSynchronize);
  WEFT_ENTRY(stream_waits_for, cuStreamWaitEvent);
  WEFT_ENTRY(create_event, cuEventCreate);
  WEFT_ENTRY(destroy_event, cuEventDestroy);
  WEFT_ENTRY(record_event, cuEventRecord);
  WEFT_ENTRY(query_event, cuEventQuery);
  WEFT_ENTRY(allocate, cuMemAlloc);
  WEFT_ENTRY(allocate_pinned, cuMemAllocHost);
  WEFT_ENTRY(free, cuMemFree);
  WEFT_ENTRY(memory_info, cuMemGetInfo);
  WEFT_ENTRY(upload, cuMemcpyHtoDAsync);
  WEFT_ENTRY(download, cuMemcpyDtoHAsync);
  WEFT_ENTRY(copy, cuMemcpyDtoDAsync);
  WEFT_ENTRY(copy_from_peer, cuMemcpyPeerAsync);
  WEFT_ENTRY(fill_bytes, cuMemsetD8Async);
  WEFT_ENTRY(fill_words, cuMemsetD32Async);
  WEFT_ENTRY(load_module, cuModuleLoadDataEx);
  WEFT_ENTRY(unload_module, cuModuleUnload);
  WEFT_ENTRY(find_kernel, cuModuleGetFunction);
  WEFT_ENTRY(launch, cuLaunchKernel);
  WEFT_ENTRY(begin_capture, cuStreamBeginCapture);
  WEFT_ENTRY(end_capture, cuStreamEndCapture);
  WEFT_ENTRY(destroy_capture, cuGraphDestroy);
  WEFT_ENTRY(instantiate_graph, cuGraphInstantiateWithFlags);
  WEFT_ENTRY(upload_graph, cuGraphUpload);
  WEFT_ENTRY(launch_graph, cuGraphLaunch);
  WEFT_ENTRY(destroy_graph, cuGraphExecDestroy);
};

/// In C++ the header overloads this function, so its type is spelt out and then checked.
using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                            const void*, const void*, cudaDataType, int, long long, const void*,
                            cudaDataType, int, long long, const void*, void*, cudaDataType, int,
                            long long, int, cublasComputeType_t, cublasGemmAlgo_t);
static_assert(sizeof(static_cast<Gemm*>(&cublasGemmStridedBatchedEx)) > 0);

/// The versions of cuBLAS that the driver can run, newest first.
std::vector<std::string> blas_files();

struct Blas {
  detail::SharedLibrary library{"cuBLAS", blas_files(), library_folders()};
  WEFT_ENTRY(status_text, cublasGetStatusString);
  WEFT_ENTRY(create, cublasCreate);
  WEFT_ENTRY(set_stream, cublasSetStream);
  WEFT_ENTRY(set_workspace, cublasSetWorkspace);
  WEFT_ENTRY(set_math_mode, cublasSetMathMode);
  Entry<Gemm> gemm{library, "cublasGemmStridedBatchedEx"};
};

struct Nccl {
  detail::SharedLibrary library{"NCCL", {"libnccl.so.2"}, library_folders()};
  WEFT_ENTRY(version, ncclGetVersion);
  WEFT_ENTRY(error_text, ncclGetErrorString);
  WEFT_ENTRY(last_error, ncclGetLastError);
  WEFT_ENTRY(unique_id, ncclGetUniqueId);
  WEFT_ENTRY(create, ncclCommInitRankConfig);
  WEFT_ENTRY(state, ncclCommGetAsyncError);
  WEFT_ENTRY(abort, ncclCommAbort);
  WEFT_ENTRY(start_group, ncclGroupStart);
  WEFT_ENTRY(end_group, ncclGroupEnd);
  WEFT_ENTRY(all_reduce, ncclAllReduce);
  WEFT_ENTRY(reduce_scatter, ncclReduceScatter);
  WEFT_ENTRY(all_gather, ncclAllGather);
  WEFT_ENTRY(send, ncclSend);
  WEFT_ENTRY(receive, ncclRecv);
};

#undef WEFT_ENTRY
#undef WEFT_TEXT_OF

/// Each loads its library on first use, or throws an `Error` that says what is missing.
const Driver& driver();
const Blas& blas();
const Nccl& nccl();

inline CUdeviceptr on_device(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

}  // namespace weft::runtime::cuda
