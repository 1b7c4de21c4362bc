# What `./dev install` and `./dev package` need besides the toolchain.
name: weft-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - patchelf=0.19.2
