#!/usr/bin/env bash
# Compares the example `gpt` with `transformers`, on a model that it downloads or on a folder.
#
#   tests/models/gpt.sh [MODEL]            # logits, text and losses; by default distilbert/distilgpt2
#   tests/models/gpt.sh --speed [MODEL]    # times and memory, with llama.cpp too
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"

script=gpt_results.py
if [[ ${1:-} == --speed ]]; then script=gpt_speed.py && shift; fi
prefix=$(environment "$ROOT/tests/models/environment.yml")
"$ROOT/dev" bazel build --show_result=0 //examples:gpt
program=$("$ROOT/dev" bazel info bazel-bin 2>/dev/null)/examples/gpt
WEFT_BACKEND=cpu PATH=$prefix/bin:$PATH exec python -B "$ROOT/tests/models/$script" "$program" \
  "${1:-distilbert/distilgpt2}"
