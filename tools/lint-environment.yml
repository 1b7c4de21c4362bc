# The linters of the Python scripts, kept apart so that the build needs no Python.
name: weft-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - ruff=0.16.9
  - mypy=2.3.0
  # For its type annotations
  - numpy=2.4.6
