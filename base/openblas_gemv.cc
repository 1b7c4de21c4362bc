// Stands in for the two routines of OpenBLAS that have thread-local variables, 12 KB in all. Weft's
// hottest ones are at fixed offsets, so a plug-in loads only if all fit glibc's reserve of 1.6 KB.
// These do the same product, y += alpha a x, on one thread.
#include <algorithm>

#include <cblas.h>

#include "weft/base/team.h"

namespace {

template <class T, class Gemv>
int multiply_alone(Gemv gemv, long rows, long columns, T alpha, const T* a, long leading,
                   const T* x, long x_step, T* y, long y_step) {
  const weft::detail::BlasTeam alone(1);
  // These routines get a vector's first element, and the public one takes its lowest address.
  gemv(CblasColMajor, CblasNoTrans, static_cast<blasint>(rows), static_cast<blasint>(columns),
       alpha, a, static_cast<blasint>(leading), x + std::min(0L, (columns - 1) * x_step),
       static_cast<blasint>(x_step), 1, y + std::min(0L, (rows - 1) * y_step),
       static_cast<blasint>(y_step));
  return 0;
}

}  // namespace

extern "C" int sgemv_thread_n(long rows, long columns, float alpha, const float* a, long leading,
                              const float* x, long x_step, float* y, long y_step,
                              float* /*scratch*/, int /*threads*/) {
  return multiply_alone(cblas_sgemv, rows, columns, alpha, a, leading, x, x_step, y, y_step);
}

extern "C" int dgemv_thread_n(long rows, long columns, double alpha, const double* a, long leading,
                              const double* x, long x_step, double* y, long y_step,
                              double* /*scratch*/, int /*threads*/) {
  return multiply_alone(cblas_dgemv, rows, columns, alpha, a, leading, x, x_step, y, y_step);
}
