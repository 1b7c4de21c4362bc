#!/usr/bin/env bash
# Compares Weft with PyTorch on each layer and its gradients, and on a ResNet-18 and a BERT that it
# downloads from the Hugging Face hub.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT

prefix=$(environment "$ROOT/tests/models/environment.yml")
"$prefix/bin/python" "$ROOT/tests/models/pytorch_reference.py" "$SCRATCH"
for program in layers resnet bert; do
  WEFT_BACKEND=cpu "$ROOT/dev" run "$ROOT/tests/models/$program.cc" "$SCRATCH"
done
