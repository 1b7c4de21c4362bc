#include "weft/runtime/cuda/matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "weft/runtime/cuda/gpu.h"
#include "weft/runtime/cuda/interlock.h"
#include "weft/runtime/cuda/memory.h"
#include "weft/runtime/cuda/per_gpu.h"

namespace weft::runtime::cuda {
namespace {

/// All that cuBLAS may choose its kernel by: a hash of the call, the compute type, and how each
/// matrix is aligned.
using Variant = std::array<std::size_t, 5>;

std::size_t alignment_of(const void* address) {
  constexpr int kMostThatMatters = 8;
  return std::min(std::countr_zero(on_device(address)), kMostThatMatters);
}

/// cuBLAS loads a kernel at its first use, and that waits for the GPU. So no collective that lacks
/// a rank may be there: a rank lets its own finish, and another thread waits until all are queued.
class LoadingKernel {
 public:
  explicit LoadingKernel(Gpu& gpu) {
    if (peers_while_queueing() != nullptr) {
      gpu.wait();
    } else {
      interlock_.emplace();
    }
  }

 private:
  std::optional<BetweenCollectives> interlock_;
};

/// cuBLAS's state for one GPU, which one thread at a time may use.
struct Handle {
  explicit Handle(Gpu& gpu)
      : workspace(allocate(gpu.index(), (common_chip() == "sm_90" ? 32 : 4) << 20)) {
    const Gpu::Scope scope(gpu);
    blas().create(&handle);
    blas().set_math_mode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }

  /// The stream changes while a graph is captured.
  void use(CUstream wanted) {
    if (wanted == stream) return;
    stream = nullptr;
    // This resets the workspace, so it comes first. With a workspace of its own, bits repeat.
    blas().set_stream(handle, wanted);
    blas().set_workspace(handle, workspace->data(), workspace->bytes());
    stream = wanted;
  }

  bool has_run(const Variant& variant) {
    const std::scoped_lock lock(mutex);
    return variants.contains(variant);
  }

  SharedBuffer workspace;
  cublasHandle_t handle = nullptr;
  CUstream stream = nullptr;
  std::set<Variant> variants;
  std::mutex mutex;
};

PerGpu<Handle>& handles() {
  static auto* const all = new PerGpu<Handle>;
  return *all;
}

cudaDataType type_of(DType dtype) {
  if (dtype == f16) return CUDA_R_16F;
  if (dtype == bf16) return CUDA_R_16BF;
  return dtype == f32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasOperation_t cublas_flag(const MatrixLayout& layout) {
  return layout.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

void start_blas(int gpu) {
  if (handles()[gpu].find() != nullptr) return;
  leave_room_for_libraries(gpu);
  const BetweenCollectives interlock;
  handles()[gpu].get([&] { return std::make_unique<Handle>(Gpu::at(gpu)); });
}

// cuBLAS stores matrices by columns, so it sees each of ours transposed, and computes c^T = b^T
// a^T.
HostFunction prepare_matmul(const Matmul& matmul) {
  const MatrixLayout a = MatrixLayout::of(matmul.a, matmul.m, matmul.k),
                     b = MatrixLayout::of(matmul.b, matmul.k, matmul.n),
                     c = MatrixLayout::of(matmul.c, matmul.m, matmul.n);
  return [=, m = blas_index(matmul.m), n = blas_index(matmul.n), k = blas_index(matmul.k),
          batch = blas_index(matmul.batch), hash = std::hash<std::string>()(describe(matmul)),
          type = type_of(matmul.dtype)](Context& context, void* const* buffers) {
    static constexpr float kFloats[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    const bool is_double = type == CUDA_R_64F;
    const auto scalar = [&](int value) -> const void* {
      if (is_double) return &kDoubles[value];
      return &kFloats[value];
    };
    const bool may_round = type == CUDA_R_32F && context.precision == Precision::kTf32;
    const cublasComputeType_t compute = is_double   ? CUBLAS_COMPUTE_64F
                                        : may_round ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                    : CUBLAS_COMPUTE_32F;
    Gpu& gpu = Gpu::of(context);
    Handle& state = *handles()[gpu.index()].find();
    const Variant variant = {hash, compute, alignment_of(buffers[0]), alignment_of(buffers[1]),
                             alignment_of(buffers[2])};
    std::optional<LoadingKernel> loading;
    if (!state.has_run(variant)) loading.emplace(gpu);
    const CUstream stream = gpu.stream();
    const std::scoped_lock lock(state.mutex);
    state.use(stream);
    blas().gemm(state.handle, cublas_flag(b), cublas_flag(a), n, m, k, scalar(1), buffers[1], type,
                b.leading_stride, matmul.b.batch, buffers[0], type, a.leading_stride,
                matmul.a.batch, scalar(0), buffers[2], matmul.is_wide ? CUDA_R_32F : type,
                c.leading_stride, matmul.c.batch, batch, compute, CUBLAS_GEMM_DEFAULT);
    if (loading) state.variants.insert(variant);
  };
}

}  // namespace weft::runtime::cuda
