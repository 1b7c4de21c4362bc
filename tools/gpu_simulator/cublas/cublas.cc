// cuBLAS's entry points: handles, and the checks on a matrix product.
#include <algorithm>
#include <cstdlib>
#include <set>
#include <vector>

#include <cublas_v2.h>

#include "tools/gpu_simulator/cublas/gemm.h"
#include "tools/gpu_simulator/machine/streams.h"
#include "tools/gpu_simulator/machine/tally.h"

namespace gpu_simulator {
namespace {

constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;

struct Blas {
  Context& context;
  CUstream stream = nullptr;
  Address workspace = 0;
  std::size_t workspace_size = 0;
};

auto& handles() {
  static auto& table =
      *new Handles<cublasHandle_t, Blas, CUBLAS_STATUS_NOT_INITIALIZED>("cuBLAS handle");
  return table;
}

template <class Body>
cublasStatus_t handle_call(const char* function, cublasHandle_t handle, const Body& body) {
  return enter(function, CUBLAS_STATUS_EXECUTION_FAILED, [&] {
    const std::shared_ptr<Blas> blas = handles().at(handle);
    current_context().check_owns(blas->context, handles().kind());
    body(*blas);
  });
}

bool is_transposed(cublasOperation_t operation) {
  if (operation != CUBLAS_OP_N && operation != CUBLAS_OP_T && operation != CUBLAS_OP_C) {
    refuse(kInvalid, "bad-argument", "there is no operation {}", static_cast<int>(operation));
  }
  return operation != CUBLAS_OP_N;
}

/// An operand that has `rows` and `columns` after its operation.
Matrices operand(const void* pointer, cudaDataType type, cublasOperation_t operation, int rows,
                 int columns, int leading_dimension, std::int64_t stride) {
  if (is_transposed(operation)) std::swap(rows, columns);
  return {address_of(pointer),     type, rows, columns, leading_dimension, stride,
          is_transposed(operation)};
}

void check_types(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t compute) {
  const bool is_half = a == CUDA_R_16F || a == CUDA_R_16BF;
  bool is_listed = false;
  if (compute == CUBLAS_COMPUTE_64F || compute == CUBLAS_COMPUTE_64F_PEDANTIC) {
    is_listed = a == CUDA_R_64F && c == a;
  } else if (compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC) {
    is_listed = (is_half && c == a) || ((is_half || a == CUDA_R_32F) && c == CUDA_R_32F);
  } else if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) {
    is_listed = a == CUDA_R_32F && c == a;
  }
  if (is_listed && a == b && (a != CUDA_R_16BF || settings().chip >= 80)) return;
  refuse(CUBLAS_STATUS_NOT_SUPPORTED, "type-mix",
         "sm_{} has no product of types {} and {} into {} with compute type {}", settings().chip,
         static_cast<int>(a), static_cast<int>(b), static_cast<int>(c), static_cast<int>(compute));
}

double scalar(const void* pointer, cudaDataType result) {
  if (is_device_address(address_of(pointer)))
    refuse(kInvalid, "host-access", "alpha and beta must be in host memory");
  return result == CUDA_R_64F ? pointee(static_cast<const double*>(pointer), kInvalid)
                              : pointee(static_cast<const float*>(pointer), kInvalid);
}

void check_layout(char name, const Matrices& matrices, int batch) {
  if (matrices.leading_dimension < std::max(matrices.rows, 1)) {
    refuse(kInvalid, "leading-dimension", "{} has {} rows and a leading dimension of {}", name,
           matrices.rows, matrices.leading_dimension);
  }
  if (batch > 1 && matrices.stride == 0)
    refuse(kInvalid, "zero-stride", "the batch stride of {} is 0", name);
  if (matrices.address % matrices.element_size() != 0)
    refuse(kInvalid, "misaligned", "{} is at {:#x}", name, matrices.address);
}

/// Two matrices share an element if their distance is some columns and less than a column's rows.
bool overlap_each_other(const Matrices& c, int batch) {
  const std::int64_t stride = std::abs(c.stride);
  for (std::int64_t apart = 1; apart < batch && apart * stride < c.extent(); ++apart) {
    const std::int64_t rows_apart = apart * stride % c.leading_dimension,
                       columns_apart = apart * stride / c.leading_dimension;
    if (rows_apart < c.rows ||
        (c.leading_dimension - rows_apart < c.rows && columns_apart + 1 < c.columns))
      return true;
  }
  return false;
}

bool overlap(const Matrices& x, const Matrices& y, int batch) {
  const auto first = [&](const Matrices& m) { return std::min(m.start(0), m.start(batch - 1)); };
  const auto size = [&](const Matrices& m) {
    return std::max(m.start(0), m.start(batch - 1)) + m.bytes() - first(m);
  };
  return gpu_simulator::overlap(first(x), size(x), first(y), size(y));
}

/// cuBLAS loads a kernel at its first use, and any difference between products may pick another.
void load_kernel_for(const Gemm& gemm) {
  static auto& loaded = *new std::set<std::vector<std::int64_t>>;
  std::vector<std::int64_t> kernel = {gemm.device, gemm.batch, gemm.rounds_to_tf32};
  for (const Matrices& x : {gemm.a, gemm.b, gemm.c}) {
    kernel.insert(kernel.end(), {x.type, x.rows, x.columns, x.leading_dimension, x.is_transposed,
                                 x.address % 16 == 0});
  }
  if (loaded.contains(kernel)) return;
  check_may_stall(Exchange::Stall::kLoading, gemm.device);
  loaded.insert(kernel);
}

void enqueue(const Blas& blas, const Gemm& gemm) {
  if (std::min({gemm.c.rows, gemm.c.columns, gemm.k, gemm.batch}) < 0) {
    refuse(kInvalid, "negative-size", "m = {}, n = {}, k = {}, and the batch is {}", gemm.c.rows,
           gemm.c.columns, gemm.k, gemm.batch);
  }
  check_layout('A', gemm.a, gemm.batch);
  check_layout('B', gemm.b, gemm.batch);
  check_layout('C', gemm.c, gemm.batch);
  Stream& stream = own_stream(blas.stream, blas.context);
  if (gemm.c.rows == 0 || gemm.c.columns == 0 || gemm.batch == 0) return;
  if (overlap_each_other(gemm.c, gemm.batch))
    refuse(kInvalid, "overlap", "the matrices of C overlap each other");
  if (gemm.k > 0 && (overlap(gemm.c, gemm.a, gemm.batch) || overlap(gemm.c, gemm.b, gemm.batch))) {
    refuse(kInvalid, "overlap", "C overlaps an operand");
  }
  load_kernel_for(gemm);
  const auto run = [gemm, begin = blas.workspace, size = blas.workspace_size] {
    if (size > 0) locate(gemm.device, begin, size).note_use(begin, begin + size, true);
    gemm.run();
  };
  stream.enqueue({.name = "a cuBLAS product", .run = run, .counter = &tally().totals.cublas_calls});
}

}  // namespace
}  // namespace gpu_simulator

using namespace gpu_simulator;

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "the handle is not initialised";
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "an allocation failed";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "invalid value";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "execution failed";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "not supported";
    default:
      return "internal error";
  }
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return enter(__func__, CUBLAS_STATUS_NOT_INITIALIZED, [&] {
    Context& context = current_context();
    check_may_stall(Exchange::Stall::kAllocating, context.device);
    pointee(handle, kInvalid) = handles().add(std::make_shared<Blas>(Blas{context}));
  });
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return handle_call(__func__, handle, [&](Blas& blas) {
    check_may_stall(Exchange::Stall::kAllocating, blas.context.device);
    synchronise(blas.context);
    handles().remove(handle);
  });
}

cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  return enter(__func__, CUBLAS_STATUS_INTERNAL_ERROR,
               [&] { pointee(version, kInvalid) = CUBLAS_VERSION; });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return handle_call(__func__, handle, [&](Blas& blas) {
    own_stream(stream, blas.context);
    blas.stream = stream;
    blas.workspace_size = 0;
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t size) {
  return handle_call(__func__, handle, [&](Blas& blas) {
    if (address_of(workspace) % 256 != 0)
      refuse(kInvalid, "misaligned", "a workspace must be aligned to 256 bytes");
    if (size > 0) locate(blas.context.device, address_of(workspace), size);
    blas.workspace = address_of(workspace);
    blas.workspace_size = size;
  });
}

// Only the compute type lowers the precision, which every mode allows.
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t /*mode*/) {
  return handle_call(__func__, handle, [](Blas&) {});
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m,
    int n, int k, const void* alpha, const void* a, cudaDataType a_type, int lda,
    long long a_stride, const void* b, cudaDataType b_type, int ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int ldc, long long c_stride, int batch,
    cublasComputeType_t compute_type, cublasGemmAlgo_t /*algorithm*/) {
  return handle_call(__func__, handle, [&](Blas& blas) {
    check_types(a_type, b_type, c_type, compute_type);
    enqueue(blas, {blas.context.device, batch, k, scalar(alpha, c_type), scalar(beta, c_type),
                   operand(a, a_type, a_operation, m, k, lda, a_stride),
                   operand(b, b_type, b_operation, k, n, ldb, b_stride),
                   operand(c, c_type, CUBLAS_OP_N, m, n, ldc, c_stride),
                   compute_type == CUBLAS_COMPUTE_32F_FAST_TF32});
  });
}
