# shellcheck shell=bash
# What eigen.sh and dlpack.sh share: a scratch folder in which weft/ is the checkout, and the library.
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"
TOOLCHAIN=$(environment "$ROOT/environment.yml")
GCC=$(type -P g++-12 || type -P g++) || die "this needs g++"
"$ROOT/dev" bazel build --show_result=0 //:libweft.so //tests/support
BIN=$("$ROOT/dev" bazel info bazel-bin 2>/dev/null)
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
cd "$SCRATCH" && ln -s "$ROOT" weft
# The system may have other versions of these.
mkdir include && ln -s "$TOOLCHAIN"/include/{fmt,gmock,gtest} include
export WEFT_BACKEND=cpu

# Takes g++ or clang++, and then its arguments.
compile() {
  local compiler=("$GCC" -isystem include -Wno-psabi)
  [[ $1 == g++ ]] || compiler=("$TOOLCHAIN/bin/clang++" -fclang-abi-compat=17)
  "${compiler[@]}" -std=c++20 -Wall -Wextra -Werror -fPIC -I. -iquote "$ROOT" "${@:2}"
}

link_with_weft() {
  "$TOOLCHAIN/bin/clang++" -fuse-ld=lld "$@" "$BIN/libweft.so" -Wl,--disable-new-dtags,-rpath,"$BIN"
}
