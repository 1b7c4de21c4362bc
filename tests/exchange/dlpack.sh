#!/usr/bin/env bash
# Exchanges arrays with NumPy and PyTorch, and compiles <weft/dlpack.h> beside other copies of
# DLPack's header.
# shellcheck source=tests/exchange/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"
peers=$(environment "$ROOT/bench/field/environment.yml")
old=$(environment "$ROOT/third_party/old_dlpack.txt")
plugin=weft/tests/exchange/dlpack_plugin.cc

compile g++ -isystem "$(environment "$ROOT/third_party/dlpack.txt")/include" -c "$plugin"
link_with_weft -shared dlpack_plugin.o -o plugin.so
"$peers/bin/python" -B weft/tests/exchange/with_python.py ./plugin.so

# PyTorch's copy, and one that has no versioned form.
compile g++ -fsyntax-only -include "$peers/include/ATen/dlpack.h" "$plugin"
compile g++ -fsyntax-only -isystem "$old/include" "$plugin"
