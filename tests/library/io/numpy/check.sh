#!/usr/bin/env bash
# Sends .npz files from NumPy through Weft and back. With --large, some need zip64's sizes, which
# takes 14 GB of disk and 9 GB of memory.
set -euo pipefail
HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
ROOT=$(realpath "$HERE/../../../..")
CACHE=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"
prefix=$(environment "$ROOT/tools/lint-environment.yml")
"$prefix/bin/python" "$HERE/round_trip.py" "$@" "$ROOT/dev" run "$HERE/copy.cc"
