#!/usr/bin/env bash
# Has XLA compile and run exported programs, and compares its results with the evaluator's.
#
#   tests/stablehlo/check.sh                      # the edge cases and a few random programs
#   WEFT_SEEDS=0:1000 tests/stablehlo/check.sh    # these random programs
#   tests/stablehlo/check.sh FOLDER               # keeps each module with its data there
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
folder=${1:-$SCRATCH}
mkdir -p "$folder"

xla=$(environment "$ROOT/third_party/xla.yml")
"$ROOT/dev" bazel build //tests/stablehlo:around_xla
around_xla=$("$ROOT/dev" bazel info bazel-bin)/tests/stablehlo/around_xla
export WEFT_BACKEND=cpu JAX_PLATFORMS=cpu
"$around_xla" write "$folder"
run_on_xla() { "$xla/bin/python" -B "$ROOT/tests/stablehlo/run_on_xla.py" "$folder" "$@"; }
until run_on_xla; do
  # XLA does not finish compiling a long chain of stencils that it has fused.
  (($? == 128 + $(kill -l ALRM))) || exit 1
  XLA_FLAGS=--xla_disable_hlo_passes=fusion run_on_xla 1
done
"$around_xla" compare "$folder"
