#!/usr/bin/env bash
# Usage: in_users_builds.sh TREE CHECK...
# Checks that an installed tree fits into plug-ins, flags and sanitizers, with the compiler in $CXX.
set -euo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
set -o errtrace
tree=$1
sources=$(dirname "${BASH_SOURCE[0]}")
export PKG_CONFIG_PATH=$tree/lib/pkgconfig
read -ra compile <<<"$CXX -std=c++20 -Wall -Wextra $(pkg-config --cflags weft)"
read -ra link <<<"$(pkg-config --libs weft)"

# This holds on a system with a later GCC too, where the plug-in would load anyway.
needs_no_more_than_gcc_12() {
  local library
  for library in "$tree"/lib/libweft.so "$tree"/lib/weft/*.so*; do
    readelf --wide --version-info "$library" | sed -n '/^Version needs/,$p' |
      awk -v library="$library" '
        /GLIBCXX_3\.4\.(3[1-9]|[4-9][0-9])|CXXABI_1\.3\.(1[4-9]|[2-9][0-9])|GCC_(1[3-9]|[2-9][0-9])\./ {
          print library " needs " $3; exit 1
        }'
  done
}

plugin_loads_twice() {
  local flag
  "${compile[@]}" -shared -fPIC -fvisibility-inlines-hidden "$sources/plugin.cc" "${link[@]}" -o plugin.so
  for flag in -fno-openmp -fopenmp; do
    "$CXX" "$flag" "$sources/plugin_host.cc" -o plugin_host
    [[ $(./plugin_host) == $'786432\n786432' ]]
  done
}

# The first error is Weft's, and names the flag.
flags_are_refused() {
  local flag error
  for flag in -D_GLIBCXX_DEBUG -D_GLIBCXX_USE_CXX11_ABI=0 -D_GLIBCXX_SANITIZE_VECTOR -fno-rtti \
    -fno-exceptions -fpack-struct -fshort-enums -std=c++17; do
    error=$("${compile[@]}" "$flag" -w -Wfatal-errors -fsyntax-only -x c++ - <<<'#include <weft/weft.h>' 2>&1) &&
      echo "$flag is accepted" >&2 && return 1
    grep -q -- "error: .*Weft.*${flag/17/20}" <<<"$error" || { echo "$error" >&2 && return 1; }
  done
}

flags_and_macros_work() {
  "${compile[@]}" -std=gnu++23 -D_GLIBCXX_ASSERTIONS -fvisibility=hidden -funsigned-char -ffast-math \
    "$sources/foreign_macros.cc" "${link[@]}" -o foreign_macros
  ./foreign_macros
}

# Two files include the header, and each then defines the suppressions.
tsan_reports_only_the_users_races() {
  "${compile[@]}" -fsanitize=thread -c -x c++ - -o second.o <<<'#include <weft/weft.h>'
  "${compile[@]}" -fsanitize=thread -g1 "$sources/under_tsan.cc" second.o "${link[@]}" -o under_tsan
  # An older ThreadSanitizer cannot cope with the address randomisation of a recent kernel.
  local run=(timeout 60 ./under_tsan)
  if setarch -R true 2>/dev/null; then run=(setarch -R "${run[@]}"); fi
  OMP_NUM_THREADS=4 "${run[@]}" 2>&1 | diff - <(echo ok)
  [[ $("${run[@]}" race 2>&1 || true) == *"data race"*unguarded* ]]
}

for check in "${@:2}"; do "$check"; done
