// What calls of BLAS and LAPACK have in common. Internal.
#pragma once

#include <cstdint>
#include <type_traits>

#include "weft/base/blas_memory.h"
#include "weft/base/large_stack.h"
#include "weft/base/team.h"

namespace weft::detail {

/// The routine for the precision of `T`.
template <class T, class ForFloat, class ForDouble>
constexpr auto routine_for(ForFloat for_float, ForDouble for_double) {
  if constexpr (std::is_same_v<T, float>) {
    return for_float;
  } else {
    return for_double;
  }
}

/// From how many elements of a matrix a routine gets OpenBLAS's threads. In some routines those
/// spin for each other at every panel, which gains little, and costs a time slice on a busy
/// machine.
inline constexpr std::int64_t kMinThreaded = 1 << 14, kMinThreadedInPanels = 1 << 22;

/// Runs `work` with the memory, the stack and the threads that LAPACK needs.
template <class Work>
void with_lapack(bool is_threaded, const Work& work) {
  const BlasMemory memory(1);
  const BlasTeam team(is_threaded ? team_size() : 1);
  on_large_stack(work);
}

}  // namespace weft::detail
