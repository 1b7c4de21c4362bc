#include "tools/gpu_simulator/cublas/gemm.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include <cblas.h>
#include <omp.h>

#include "tools/gpu_simulator/machine/halves.h"

namespace gpu_simulator {
namespace {

/// OpenMP's other threads may flush subnormals, and the bits should not depend on their number.
class OneThread {
 public:
  OneThread() { omp_set_num_threads(1); }
  ~OneThread() { omp_set_num_threads(before_); }

 private:
  int before_ = omp_get_max_threads();
};

Address column_start(const Matrices& matrices, int index, std::int64_t column) {
  return matrices.start(index) + column * matrices.leading_dimension * matrices.element_size();
}

/// Reads one matrix without the gaps between its columns.
template <class T>
void gather(int device, const Matrices& matrices, int index, std::vector<T>& values) {
  Allocation& memory = locate(device, matrices.start(index), matrices.bytes());
  memory.note_use(matrices.start(index), matrices.start(index) + matrices.bytes(), false);
  const std::size_t rows = matrices.rows, bytes = rows * matrices.element_size();
  values.resize(rows * matrices.columns);
  for (int column = 0; column < matrices.columns; ++column) {
    const Address start = column_start(matrices, index, column);
    if (std::memchr(memory.shadow(start), 0, bytes) != nullptr) refuse_uninitialised(memory, start);
    T* const target = &values[column * rows];
    if (matrices.type == CUDA_R_16F) {
      std::transform(memory.as<F16>(start), memory.as<F16>(start) + rows, target,
                     [](F16 x) { return x.value(); });
    } else if (matrices.type == CUDA_R_16BF) {
      std::transform(memory.as<Bf16>(start), memory.as<Bf16>(start) + rows, target,
                     [](Bf16 x) { return x.value(); });
    } else {
      std::copy_n(memory.as<T>(start), rows, target);
    }
  }
}

/// Writes one matrix, or with no values, makes it count as never written.
template <class T>
void scatter(int device, const Matrices& matrices, int index, const T* values) {
  Allocation& memory = locate(device, matrices.start(index), matrices.bytes());
  memory.note_use(matrices.start(index), matrices.start(index) + matrices.bytes(), true);
  const std::size_t rows = matrices.rows;
  for (int column = 0; column < matrices.columns; ++column) {
    const Address start = column_start(matrices, index, column);
    std::fill_n(memory.shadow(start), rows * matrices.element_size(),
                values == nullptr ? std::byte{0} : Allocation::kWritten);
    if (values == nullptr) continue;
    const T* const source = values + column * rows;
    if (matrices.type == CUDA_R_16F) {
      std::transform(source, source + rows, memory.as<F16>(start), F16::from);
    } else if (matrices.type == CUDA_R_16BF) {
      std::transform(source, source + rows, memory.as<Bf16>(start), Bf16::from);
    } else {
      std::copy_n(source, rows, memory.as<T>(start));
    }
  }
}

/// The nearest number with 11 significant bits.
template <class T>
T to_tf32(T x) {
  int exponent = 0;
  const T fraction = std::frexp(x, &exponent);
  return std::ldexp(std::round(std::ldexp(fraction, 11)), exponent - 11);
}

template <class T, class Multiply>
void run_as(const Gemm& gemm, Multiply multiply) {
  const auto flag = [](const Matrices& matrices) {
    return matrices.is_transposed ? CblasTrans : CblasNoTrans;
  };
  const OneThread one_thread;
  std::vector<T> a, b, c;
  for (int index = 0; index < gemm.batch; ++index) {
    if (gemm.k == 0) {  // cuBLAS does not promise to scale or clear C.
      scatter<T>(gemm.device, gemm.c, index, nullptr);
      continue;
    }
    gather(gemm.device, gemm.a, index, a);
    gather(gemm.device, gemm.b, index, b);
    if (gemm.rounds_to_tf32) {
      std::ranges::transform(a, a.begin(), to_tf32<T>);
      std::ranges::transform(b, b.begin(), to_tf32<T>);
    }
    c.resize(std::int64_t{gemm.c.rows} * gemm.c.columns);
    if (gemm.beta != 0) gather(gemm.device, gemm.c, index, c);
    multiply(CblasColMajor, flag(gemm.a), flag(gemm.b), gemm.c.rows, gemm.c.columns, gemm.k,
             gemm.alpha, a.data(), gemm.a.rows, b.data(), gemm.b.rows, gemm.beta, c.data(),
             gemm.c.rows);
    scatter(gemm.device, gemm.c, index, c.data());
  }
}

}  // namespace

void Gemm::run() const {
  if (c.type == CUDA_R_64F) return run_as<double>(*this, cblas_dgemm);
  run_as<float>(*this, cblas_sgemm);
}

}  // namespace gpu_simulator
