# The side of the benchmarks in JAX and its libraries. Only `./dev bench` creates it.
name: weft-bench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - jax=0.10.2
  - jaxlib=0.10.2=cpu*
  - numpyro=0.21.0
  - pip
  - pip:
      - diffrax==0.7.2
      - equinox==0.13.8
      - lineax==0.1.1
      - optimistix==0.1.0
