// Where users have cuBLAS and NCCL when the loader does not know of them. Internal.
#pragma once

#include <string>
#include <vector>

namespace weft::runtime::cuda {

/// Patterns for the folders of the CUDA toolkit, of conda's packages and of pip's, best first.
std::vector<std::string> library_folders();

}  // namespace weft::runtime::cuda
