#include "weft/runtime/cuda/discovery.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <nccl.h>

#include "weft/ir/fail.h"

namespace weft::runtime::cuda {

bool is_usable() { return false; }
int gpu_count() { detail::fail("this build cannot run on GPUs"); }
std::string gpu_name(int /*index*/) { detail::fail("this build cannot run on GPUs"); }

}  // namespace weft::runtime::cuda
