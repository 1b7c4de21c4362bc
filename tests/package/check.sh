#!/usr/bin/env bash
# Checks one of the two ways into Weft with the system's compiler, g++ 12 if it is there.
#
#   tests/package/check.sh archive         # ./dev package, unpacked elsewhere
#   tests/package/check.sh fetch_content   # examples/cmake_project, on the last commit
set -euo pipefail
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${WEFT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft}
# shellcheck source=tools/environment.sh
source "$ROOT/tools/environment.sh"
CXX=$(type -P g++-12 || type -P g++) || die "this needs g++"
export CXX
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
cd "$SCRATCH"

# An LLVM for a user's program to link, with the libraries that it needs besides Weft's own.
copy_llvm() {
  local prefix library
  prefix=$(environment "$ROOT/environment.yml")
  library=$prefix/lib/libLLVM.so.21.1
  mkdir -p llvm/{include/llvm,lib}
  cp -r "$prefix/include/llvm-c" llvm/include && cp -r "$prefix/include/llvm/Config" llvm/include/llvm
  ldd "$library" | awk -v prefix="$prefix/" 'index($3, prefix) == 1 { print $3 }' |
    xargs cp -L -t llvm/lib "$library"
}

# Runs a command with no variables, and with empty folders in place of the checkout and the caches.
out_of_reach() {
  local bare=(env -i PATH=/usr/local/bin:/usr/bin:/bin CXX="$CXX")
  if unshare --map-root-user --mount mount -t tmpfs none "$CACHE" 2>/dev/null; then
    # shellcheck disable=SC2016 # The inner shell expands these.
    unshare --map-root-user --mount bash -c \
      'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && exec "${@:3}"' - "$CACHE" "$ROOT" "${bare[@]}" "$@"
  else
    echo "This system has no mount namespaces, so only ldd shows that the tree stands alone."
    "${bare[@]}" "$@"
  fi
}

archive() {
  local file
  file=$("$ROOT/dev" package)
  mkdir weft && tar -xzf "$file" -C weft --strip-components=1
  test -s weft/share/weft/licenses/onednn/LICENSE
  cp -r "$ROOT"/tests/{compatibility,mistakes,package/*.cc,package/use_tree.sh,package/in_users_builds.sh} .
  copy_llvm
  out_of_reach ./use_tree.sh
  CXX=$(environment "$ROOT/environment.yml")/bin/clang++ ./in_users_builds.sh "$PWD/weft" \
    flags_are_refused tsan_reports_only_the_users_races
}

fetch_content() {
  cp -r "$ROOT/examples/cmake_project" project && cp -r "$ROOT/examples/controller" project
  echo 'add_subdirectory(controller)' >>project/CMakeLists.txt
  cmake -S project -B build -DWEFT_URL="file://$ROOT" \
    -DWEFT_TAG="$(git -C "$ROOT" rev-parse HEAD)"
  cmake --build build
  [[ $(out_of_reach build/fit) == "3.0 1.0" ]]
  out_of_reach build/controller/controller | grep -E 'from upright: -?0\.00'
  build/_deps/weft-src/dev bazel clean --expunge
}

case ${1:-} in
  archive | fetch_content) "$1" ;;
  *) die "usage: $0 archive|fetch_content" ;;
esac
