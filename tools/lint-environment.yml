# The linters, kept apart so that the build needs neither Python nor a second LLVM.
name: weft-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  # From version 22 clang-tidy skips system headers, which took three quarters of its time.
  - clang-tools=22.1.0
  - clang-22=22.1.0
  - python=3.11
  - ruff=0.16.9
  - mypy=2.3.0
  # For its type annotations, and for the check of .npz files
  - numpy=2.4.6
