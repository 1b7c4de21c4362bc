// The tables are never destroyed, because arrays in static storage may outlive them.
#include "weft/runtime/cuda/libraries.h"

#include <memory>

#include "weft/base/fail.h"

namespace weft::runtime::cuda {
namespace {

/// Communicators that do not block, and so can be aborted, are sound from this version on. Earlier
/// ones point into the storage of a thread that may have ended, or race when a second one is made.
constexpr int kMinNcclVersion = NCCL_VERSION(2, 27, 0);

std::unique_ptr<Nccl> load_nccl() {
  auto library = std::make_unique<Nccl>();
  int version = 0;
  if (library->version.unchecked(&version) != ncclSuccess || version < kMinNcclVersion) {
    detail::fail("NCCL {}.{} is too old: collectives on GPUs need 2.27 or later", version / 10000,
                 version / 100 % 100);
  }
  return library;
}

}  // namespace

const Driver& driver() {
  static const auto* const library = new Driver;
  return *library;
}

// Each major version of cuBLAS needs a driver for that version of CUDA.
std::vector<std::string> blas_files() {
  int version = 0;
  driver().version(&version);
  std::vector<std::string> files;
  for (const int major : {13, 12}) {
    if (version >= 1000 * major) files.push_back("libcublas.so." + std::to_string(major));
  }
  if (files.empty()) {
    detail::fail("the NVIDIA driver is for CUDA {}, but cuBLAS needs 12 (driver 525) or later",
                 version / 1000);
  }
  return files;
}

const Blas& blas() {
  static const auto* const library = new Blas;
  return *library;
}

const Nccl& nccl() {
  static const auto* const library = load_nccl().release();
  return *library;
}

void check(CUresult status, const char* function) {
  if (status == CUDA_SUCCESS) return;
  const char *name = nullptr, *text = nullptr;
  if (driver().error_name.unchecked(status, &name) != CUDA_SUCCESS ||
      driver().error_text.unchecked(status, &text) != CUDA_SUCCESS) {
    detail::fail("{} failed with CUDA error {}", function, static_cast<int>(status));
  }
  detail::fail("{} failed with {}: {}", function, name, text);
}

void check(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  detail::fail("{} failed: {}", function, blas().status_text.unchecked(status));
}

void check(ncclResult_t status, const char* function) {
  // The caller goes on to poll the communicator.
  if (status == ncclSuccess || status == ncclInProgress) return;
  detail::fail("{} failed: {}. {}", function, nccl().error_text.unchecked(status),
               nccl().last_error.unchecked(nullptr));
}

}  // namespace weft::runtime::cuda
