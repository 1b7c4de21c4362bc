// The stand-in for cuBLAS: its products, and what it refuses.
#include <cublas_v2.h>

#include "tests/gpu_simulator/simulator.h"

namespace simulator_test {
namespace {

using testing::ElementsAre;

cublasHandle_t handle_on(const Gpu& gpu) {
  cublasHandle_t handle = nullptr;
  gpu.use();
  EXPECT_OK(cublasCreate(&handle));
  EXPECT_OK(cublasSetStream(handle, gpu.stream));
  return handle;
}

/// A valid call, for tests to change. A is [[1, 3, 5], [2, 4, 6]] and B is [[1], [2], [3]].
struct Product {
  explicit Product(const Gpu& gpu)
      : handle(handle_on(gpu)),
        a(gpu.upload<float>({1, 2, 3, 4, 5, 6})),
        b(gpu.upload<float>({1, 2, 3, 4, 5, 6})),
        c(gpu.allocate(64)) {}

  cublasStatus_t run() const {
    const double doubles[] = {alpha, beta};
    const float floats[] = {alpha, beta};
    const auto scalar = [&](int i) {
      return type == CUDA_R_64F ? static_cast<const void*>(&doubles[i]) : &floats[i];
    };
    return cublasGemmStridedBatchedEx(handle, a_operation, CUBLAS_OP_N, m, n, k, scalar(0),
                                      pointer(a), type, lda, a_stride, pointer(b), type, ldb,
                                      b_stride, scalar(1), pointer(c), type, ldc, c_stride, batch,
                                      compute, CUBLAS_GEMM_DEFAULT);
  }

  cublasStatus_t run_with(const std::function<void(Product&)>& change) const {
    Product changed = *this;
    change(changed);
    return changed.run();
  }

  cublasHandle_t handle;
  CUdeviceptr a, b, c;
  cublasOperation_t a_operation = CUBLAS_OP_N;
  int m = 2, n = 1, k = 3, lda = 2, ldb = 3, ldc = 2, batch = 1;
  long long a_stride = 1, b_stride = 3, c_stride = 2;
  float alpha = 1, beta = 0;
  cudaDataType type = CUDA_R_32F;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
};

SIMULATOR_TEST(Cublas, MultipliesColumnMajorMatrices) {
  const Gpu gpu;
  const Product product(gpu);
  EXPECT_OK(product.run());
  EXPECT_THAT(gpu.download<float>(product.c, 2), ElementsAre(22, 28));
  EXPECT_OK(product.run_with(
      [](Product& p) { p.a_operation = CUBLAS_OP_T, p.lda = 3, p.alpha = 2, p.beta = -1; }));
  EXPECT_THAT(gpu.download<float>(product.c, 2), ElementsAre(2 * 14 - 22, 2 * 32 - 28));
  // Each row of A by its own two columns of B, into the rows of one matrix.
  EXPECT_OK(product.run_with(
      [](Product& p) { p.m = 1, p.n = 2, p.k = 2, p.batch = 2, p.b_stride = 1, p.c_stride = 1; }));
  EXPECT_THAT(gpu.download<float>(product.c, 4),
              ElementsAre(1 + 3 * 2, 2 * 2 + 4 * 3, 4 + 3 * 5, 2 * 5 + 4 * 6));
}

template <class T>
std::vector<T> dot_with_itself(const std::vector<T>& values, cudaDataType type,
                               cublasComputeType_t compute) {
  const Gpu gpu;
  Product product(gpu);
  product.a = product.b = gpu.upload(values);
  EXPECT_OK(product.run_with(
      [&](Product& p) { p.m = 1, p.lda = 1, p.type = type, p.compute = compute; }));
  return gpu.download<T>(product.c, 1);
}

SIMULATOR_TEST(Cublas, MultipliesEachType) {
  // 1 + 4 + 9 is 14.
  EXPECT_THAT(dot_with_itself<double>({1, 2, 3}, CUDA_R_64F, CUBLAS_COMPUTE_64F), ElementsAre(14));
  EXPECT_THAT(
      dot_with_itself<std::uint16_t>({0x3c00, 0x4000, 0x4200}, CUDA_R_16F, CUBLAS_COMPUTE_32F),
      ElementsAre(0x4b00));
  EXPECT_THAT(
      dot_with_itself<std::uint16_t>({0x3f80, 0x4000, 0x4040}, CUDA_R_16BF, CUBLAS_COMPUTE_32F),
      ElementsAre(0x4160));
}

SIMULATOR_TEST(Cublas, LeavesTheResultUninitialisedIfKIsZero) {
  const Gpu gpu;
  const Product product(gpu);
  EXPECT_OK(product.run());
  EXPECT_OK(product.run_with([](Product& p) { p.k = 0; }));
  EXPECT_REFUSED(gpu.run("ld.global.b32 %r0, [%a];", 1, {product.c}), CUDA_ERROR_LAUNCH_FAILED,
                 "uninitialised");
}

SIMULATOR_TEST(CublasRefuses, BadArguments) {
  const Gpu gpu;
  const Product product(gpu);
  constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
  EXPECT_REFUSED(product.run_with([](Product& p) { p.n = -1; }), kInvalid, "negative-size");
  EXPECT_REFUSED(product.run_with([](Product& p) { p.a_operation = CUBLAS_OP_T; }), kInvalid,
                 "leading-dimension");
  EXPECT_REFUSED(product.run_with([](Product& p) { p.k = 0, p.ldb = 0; }), kInvalid,
                 "leading-dimension");
  EXPECT_REFUSED(product.run_with([](Product& p) { p.batch = 2, p.a_stride = 0; }), kInvalid,
                 "zero-stride");
  EXPECT_REFUSED(product.run_with([](Product& p) { p.batch = 2, p.c_stride = 1; }), kInvalid,
                 "overlap");
  EXPECT_REFUSED(product.run_with([](Product& p) { p.c = p.a + 16; }), kInvalid, "overlap");
  EXPECT_REFUSED(product.run_with([](Product& p) { p.compute = CUBLAS_COMPUTE_64F; }),
                 CUBLAS_STATUS_NOT_SUPPORTED, "type-mix");
  EXPECT_REFUSED(product.run_with([](Product& p) { p.type = CUDA_R_32I; }),
                 CUBLAS_STATUS_NOT_SUPPORTED, "type-mix");
  EXPECT_REFUSED(cublasSetWorkspace(product.handle, pointer(gpu.allocate(1024) + 128), 512),
                 kInvalid, "misaligned");
  EXPECT_OK(product.run_with([](Product& p) { p.lda = 3; }));
  EXPECT_REFUSED(gpu.wait(), CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds");
}

SIMULATOR_TEST(CublasRefuses, TheWrongContextOrADestroyedHandle) {
  configure({{"GPUS", "2"}});
  const Gpu gpu, other(1);
  const Product product(gpu);
  EXPECT_REFUSED(cublasSetStream(product.handle, other.stream), CUBLAS_STATUS_EXECUTION_FAILED,
                 "wrong-context");
  other.use();
  EXPECT_REFUSED(product.run(), CUBLAS_STATUS_EXECUTION_FAILED, "wrong-context");
  gpu.use();
  EXPECT_OK(cublasDestroy(product.handle));
  EXPECT_REFUSED(product.run(), CUBLAS_STATUS_NOT_INITIALIZED, "dead-handle");
}

SIMULATOR_TEST(CublasRefuses, OneWorkspaceForTwoStreams) {
  const Gpu one, two;
  const CUdeviceptr workspace = one.allocate(1024);
  for (const Product& product : {Product(one), Product(two)}) {
    EXPECT_OK(cublasSetWorkspace(product.handle, pointer(workspace), 1024));
    EXPECT_OK(product.run());
  }
  EXPECT_REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "stream-race");
}

}  // namespace
}  // namespace simulator_test
