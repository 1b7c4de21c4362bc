# The field's peers other than JAX, with which they cannot share an environment. Only `./dev bench`
# creates it.
name: weft-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pytorch-cpu=2.14.1=cpu_mkl*
  # Eigen 5 makes some code on small matrices several times slower.
  - eigen=3.4.0
  - pip
  - pip:
      - onnx==1.22.0
      - onnxruntime==1.30.0
