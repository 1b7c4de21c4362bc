#!/usr/bin/env bash
# Runs object_test on functions that are exported for aarch64, under qemu. Its arguments go to Bazel:
#
#   tests/export/aarch64.sh --test_env=WEFT_SEEDS=0:200
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"
tools=$(environment "$ROOT/third_party/aarch64.yml")
exec "$ROOT/dev" test //tests/export:object_test --test_env=WEFT_AARCH64="$tools" "$@"
