# Everything that builds, tests and runs Weft. `./dev` creates it on first use.
name: weft
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - bazel=7.7.1
  - ccache=4.14
  - clangxx=21.1.8
  - lld=21.1.8
  - compiler-rt=21.1.8
  - libstdcxx-devel_linux-64=16.2.0
  - sysroot_linux-64=2.34
  # Libraries
  - llvmdev=21.1.8
  - mlir=21.1.8
  - llvm-openmp=23.1.3
  - onednn=3.13.4=omp*
  - openblas=0.3.34=openmp*
  - fmt=12.2.0
  - zlib=1.3.2
  - zstd=1.5.7
  - nlohmann_json=3.12.0
  - cli11=2.7.2
  # Loaded at run time, and only when used
  - openmpi=5.0.10
  # CUDA's headers, without its libraries. third_party/ pins those of cuBLAS and NCCL.
  - cuda-version=13.0
  - cuda-cudart-dev_linux-64=13.0.96
  - cuda-crt-dev_linux-64=13.0.88
  # Tests: ptxas assembles the PTX that Weft emits
  - gtest=1.18.0
  - cuda-nvcc-tools=13.0.88
  # Lint
  - clang-tools=21.1.8
  - buildifier=8.5.1
  - shellcheck=0.11.0
