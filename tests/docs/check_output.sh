#!/usr/bin/env bash
# Runs a page's program, if the page shows any output, and compares the two.
set -euo pipefail
[[ ! -s $2 ]] || "$1" | diff "$2" -
