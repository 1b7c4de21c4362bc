#!/usr/bin/env bash
# Builds and runs programs against an unpacked package, as its user would. The working folder has
# the tree as `weft`, an LLVM as `llvm`, and copies of the sources and outputs that are named below.
set -euo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
tree=$PWD/weft
examples=$tree/share/weft/examples
export PKG_CONFIG_PATH=$tree/lib/pkgconfig
read -ra compile <<<"$CXX -std=c++20 -Wall -Wextra $(pkg-config --cflags weft)"
read -ra link <<<"$(pkg-config --libs weft)"

# Takes the folder of the two programs. JAX reaches 0.8291 with the same recipe.
check_examples() {
  "$1/rule30" --devices 4 --width 16 --steps 2 | diff -Z - <(printf '%9s\n%10s\n%11s\n' '*' '***' '**  *')
  "$1/mnist" --epochs 1 --data "$examples/data/mnist" | tee "$1/mnist.txt"
  grep -qE 'test accuracy:? 0\.8[23]' "$1/mnist.txt"
}

loads_only_the_tree_and_glibc() {
  ! ldd "$@" | grep '=>' | grep -vE "=> ($tree/|/(usr/)?lib(64)?/.*lib(c|m|dl|rt|pthread)\.so)"
}

by_cmake() {
  cmake -S "$examples" -B by_cmake --log-level=WARNING
  cmake --build by_cmake --parallel 2 --target mnist rule30
  check_examples by_cmake
}

by_pkg_config() {
  mkdir by_pkg_config
  printf '%s\0' "$examples"/common/*.cc "$examples"/{mnist,rule30}.cc |
    env -C by_pkg_config xargs -0 -P2 -n1 "${compile[@]}" -c -DFMT_HEADER_ONLY -I"$examples/.." \
      -isystem "$examples/third_party"
  local helpers name
  mapfile -t helpers < <(find by_pkg_config -name '*.o' ! -name mnist.o ! -name rule30.o)
  for name in mnist rule30; do
    "$CXX" "by_pkg_config/$name.o" "${helpers[@]}" "${link[@]}" -o "by_pkg_config/$name"
  done
  check_examples by_pkg_config
}

beside_its_own_runtimes() {
  "${compile[@]}" -fopenmp -isystem llvm/include own_runtimes.cc llvm/lib/libLLVM*.so* "${link[@]}" \
    -Wl,-rpath,"$PWD/llvm/lib" -Wl,--allow-shlib-undefined -o own_runtimes
  [[ $(./own_runtimes) == "2016 1048576 own" ]]
}

shares_through_dlpack() {
  "${compile[@]}" exchange.cc "${link[@]}" -o exchange && ./exchange
}

tools_work() {
  LD_LIBRARY_PATH=$tree/lib/weft/gpu_simulator WEFT_BACKEND=cuda WEFT_SIM_GPUS=4 \
    by_cmake/rule30 --devices 4 | cmp - <(by_cmake/rule30)
  "$tree/bin/weft-opt" compatibility/release_1.ir --simplify | grep -q 'sin'
}

# The example, and beside it a function from IR text.
exports_as_a_build_step() {
  cp -r "$examples/controller" compatibility/release_1.ir .
  echo 'weft_add_library(from_text ../release_1.ir STEPS --simplify TARGET aarch64)' \
    >>controller/CMakeLists.txt
  cmake -S controller -B exporting -DCMAKE_PREFIX_PATH="$tree" --log-level=WARNING
  cmake --build exporting --parallel 2
  exporting/controller | grep -E 'from upright: -?0\.00'
  [[ $(ldd exporting/controller | grep -c '=>') == 1 && -s exporting/libfrom_text.a ]]
}

public_api_is_kept() {
  "${compile[@]}" compatibility/release_1.cc "${link[@]}" -o release_1
  ./release_1 compatibility .
}

by_cmake
by_pkg_config
loads_only_the_tree_and_glibc by_cmake/mnist by_pkg_config/mnist "$tree/bin/weft-opt" \
  "$tree"/lib/weft/gpu_simulator/*
beside_its_own_runtimes
shares_through_dlpack
tools_work
exports_as_a_build_step
public_api_is_kept
./in_users_builds.sh "$tree" needs_no_more_than_gcc_12 plugin_loads_twice flags_are_refused \
  flags_and_macros_work tsan_reports_only_the_users_races
mistakes/check.sh "${compile[@]}"
