// Stands in for the routines of OpenBLAS that have thread-local variables, 60 KB in all. Weft's
// hottest ones are at fixed offsets, so a plug-in loads only if all fit glibc's reserve of 1.6 KB.
// These do the same product, y += alpha a x, on one thread.
#include <algorithm>
#include <complex>

#include "weft/base/team.h"

namespace {

template <class T>
using Gemv = void(const char* form, const int* rows, const int* columns, const T* alpha, const T* a,
                  const int* leading, const T* x, const int* x_step, const T* beta, T* y,
                  const int* y_step);

template <class T>
int multiply_alone(Gemv<T>* gemv, char form, int rows, int columns, T alpha, const T* a,
                   int leading, const T* x, int x_step, T* y, int y_step) {
  const weft::detail::BlasTeam alone(1);
  const T one = 1;
  // These routines get a vector's first element, and the public one takes its lowest address.
  gemv(&form, &rows, &columns, &alpha, a, &leading, x + std::min(0L, (columns - 1L) * x_step),
       &x_step, &one, y + std::min(0L, (rows - 1L) * y_step), &y_step);
  return 0;
}

}  // namespace

// A complex `alpha` comes by its address.
#define WEFT_STAND_IN(name, gemv, form, T, Alpha, alpha_value)                                 \
  int name(long rows, long columns, Alpha alpha, const T* a, long leading, const T* x,         \
           long x_step, T* y, long y_step, T* /*scratch*/, int /*threads*/) {                  \
    return multiply_alone<T>(gemv, form, rows, columns, alpha_value, a, leading, x, x_step, y, \
                             y_step);                                                          \
  }
// The forms R, O and S conjugate a, x and both.
#define WEFT_COMPLEX_STAND_INS(gemv, T)                         \
  WEFT_STAND_IN(gemv##thread_n, gemv, 'N', T, const T*, *alpha) \
  WEFT_STAND_IN(gemv##thread_r, gemv, 'R', T, const T*, *alpha) \
  WEFT_STAND_IN(gemv##thread_o, gemv, 'O', T, const T*, *alpha) \
  WEFT_STAND_IN(gemv##thread_s, gemv, 'S', T, const T*, *alpha)

extern "C" {

// NOLINTBEGIN(readability-identifier-naming): the names are Fortran's.
Gemv<float> sgemv_;
Gemv<double> dgemv_;
Gemv<std::complex<float>> cgemv_;
Gemv<std::complex<double>> zgemv_;
// NOLINTEND(readability-identifier-naming)

WEFT_STAND_IN(sgemv_thread_n, sgemv_, 'N', float, float, alpha)
WEFT_STAND_IN(dgemv_thread_n, dgemv_, 'N', double, double, alpha)
WEFT_COMPLEX_STAND_INS(cgemv_, std::complex<float>)
WEFT_COMPLEX_STAND_INS(zgemv_, std::complex<double>)
}
