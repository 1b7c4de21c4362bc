# CasADi, whose generated C the exported functions are compared with. Only `./dev bench-export`
# creates it.
name: weft-casadi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - casadi=3.7.2
