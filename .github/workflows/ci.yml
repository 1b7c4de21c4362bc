name: CI

on:
  push:
    branches: [main]
  pull_request:

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          # The test of FetchContent clones this checkout.
          fetch-depth: 0
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/weft/bazel
            ~/.cache/weft/ccache
            ~/.cache/weft/tidy
          key: weft-${{ github.sha }}
          restore-keys: weft-
      - run: .ci/run
