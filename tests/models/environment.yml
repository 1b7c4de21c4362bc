# What pretrained models are compared with. Only the scripts that do so create it.
name: weft-models
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  # The newest for which there is a torchvision, which timm needs.
  - pytorch=2.13.0=cpu_mkl*
  - torchvision=0.28.0=cpu*
  - transformers=5.17.0
  - timm=1.0.27
  - llama.cpp=9222=cpu_mkl*
  # Writes llama.cpp's files.
  - gguf=0.17.1
