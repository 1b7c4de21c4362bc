# JAX's and NumPyro's side of the benchmarks. Only `./dev bench` creates it.
name: weft-bench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - jax=0.10.2
  - jaxlib=0.10.2=cpu*
  - numpyro=0.21.0
