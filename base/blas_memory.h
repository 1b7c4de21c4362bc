// OpenBLAS's working memory. Internal.
#pragma once

namespace weft::detail {

/// OpenBLAS maps a buffer for each thread that is in it at once, keeps them, and ends the process
/// if it cannot. This gets them beforehand, or throws `Error`.
class BlasMemory {
 public:
  explicit BlasMemory(int threads);
  BlasMemory(const BlasMemory&) = delete;
  BlasMemory& operator=(const BlasMemory&) = delete;
  ~BlasMemory();

 private:
  int threads_;
};

}  // namespace weft::detail
