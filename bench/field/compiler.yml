# The compiler of the field's plain C++ peers. Only `./dev bench` creates it.
name: weft-peers-compiler
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-64=12.4.0
  - sysroot_linux-64=2.34
