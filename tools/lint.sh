# shellcheck shell=bash
# Defines `lint [FILE...]` and `format [FILE...]`. Sourced by ./dev, inside the environment.

# Bazel's flags, as far as they change what clang-tidy sees. Paths are relative to include_folder.
readonly TIDY_FLAGS=(-x c++ "${CXX_FLAGS[@]}" -Wextra -DNDEBUG -I. -iquote weft
  -Wno-pragma-once-outside-header)

readonly CUDA_HEADERS=targets/x86_64-linux/include

# The native-* warnings ask for rules from repositories that Bazel would have to download, and
# module-docstring mistakes the BUILD template for a module.
readonly STARLARK_WARNINGS=-module-docstring,-native-cc-binary,-native-cc-library,-native-cc-test,\
-native-cc-common,-native-cc-info,-native-cc-toolchain,-native-sh-binary,-native-sh-test

all_files() {
  git ls-files --cached --others --exclude-standard 2>/dev/null || find . -type f -printf '%P\n'
}

# Enters the checkout and sorts the files given, or all, into one array for each language. When all
# files are checked, clang-tidy sees the headers through the sources that include them.
classify_files() {
  local files file
  for file in "$@"; do [[ -f $file ]] || die "no such file: $file"; done
  if (($# > 0)); then mapfile -t files < <(realpath --relative-to="$ROOT" "$@"); fi
  cd "$ROOT" || exit
  if (($# == 0)); then mapfile -t files < <(all_files); fi
  CPP=() TIDY=() STARLARK=() BASH_SCRIPTS=() PYTHON=()
  for file in "${files[@]}"; do
    [[ -f $file ]] || continue
    case /$file in
      /../*) die "not in the checkout: $file" ;;
      # These are for g++, with an Eigen that only the benchmark installs.
      /bench/field/*_native.cc) CPP+=("$file") ;;
      *.cc) CPP+=("$file") TIDY+=("$file") ;;
      *.h) CPP+=("$file") && if (($# > 0)); then TIDY+=("$file"); fi ;;
      */BUILD | */WORKSPACE | *.bzl | *.BUILD.tpl) STARLARK+=("$file") ;;
      *.sh | /dev | /.ci/*) BASH_SCRIPTS+=("$file") ;;
      *.py) PYTHON+=("$file") ;;
    esac
  done
}

# Runs a command on the files in the named array, if there are any, and notes a failure.
on_files() {
  local -n list=$1
  shift
  ((${#list[@]} == 0)) || "$@" "${list[@]}" || FAILED+=("$1")
}

lint_tool() {
  local prefix
  prefix=$(environment "$ROOT/tools/lint-environment.yml") || return
  "$prefix/bin/$1" "${@:2}"
}
ruff() { RUFF_CACHE_DIR=$CACHE/ruff lint_tool ruff "$@"; }
mypy() { MYPY_CACHE_DIR=$CACHE/mypy lint_tool mypy "$@"; }

# A hash of all that clang-tidy's verdict on a file depends on. With the system's headers hidden,
# listing the project's takes milliseconds; the environment's name stands for the rest.
tidy_key() {
  local inputs
  mapfile -t inputs < <(clang++ --no-default-config -nostdinc -w -MM -MG "${TIDY_FLAGS[@]}" "$1" \
    2>/dev/null | grep -o 'weft/[^ ]*\.h\b')
  {
    echo "$CONDA_PREFIX" "$LINTERS" "${TIDY_FLAGS[@]}"
    sha256sum "$1" weft/.clang-tidy "${inputs[@]}" 2>&1
  } | sha256sum | cut -c1-32
}

tidy_file() {
  local passed report
  passed=$CACHE/tidy/$(tidy_key "weft/$1")
  [[ -e $passed ]] && return
  echo "clang-tidy $1" >&2
  if report=$("$LINTERS/bin/clang-tidy" --quiet --config-file=weft/.clang-tidy "weft/$1" -- "${TIDY_FLAGS[@]}" \
    --sysroot="$CONDA_PREFIX/x86_64-conda-linux-gnu/sysroot" -isystem "$CONDA_PREFIX/include" \
    -isystem "$CONDA_PREFIX/$CUDA_HEADERS" -isystem "$WEFT_CUBLAS_PREFIX/$CUDA_HEADERS" \
    -isystem "$WEFT_NCCL_PREFIX/include" -isystem "$WEFT_DLPACK_PREFIX/include" -isystem "$EIGEN" \
    --gcc-toolchain="$CONDA_PREFIX" 2>&1); then
    touch "$passed"
  else
    sed -E '/^[0-9]+ (warning|error).* generated/d; /^Error while processing/d; s#^[^:]*/weft/##' <<<"$report"
    return 1
  fi
}

# Runs clang-tidy on two files at a time, skipping those that have passed unchanged before.
tidy() (
  local file failures
  LINTERS=$(environment "$ROOT/tools/lint-environment.yml") && EIGEN=$(eigen_headers 3) || exit
  mkdir -p "$CACHE/tidy" && cd "$(include_folder)" && failures=$(mktemp) || exit
  trap 'rm -f "$failures"' EXIT
  for file in "$@"; do
    while (($(jobs -pr | wc -l) >= 2)); do wait -n; done
    { tidy_file "$file" || echo "$file" >>"$failures"; } &
  done
  wait
  [[ ! -s $failures ]]
)

# What is installed is a list, so that no header becomes public just because another includes it.
installed_headers_are_listed() (
  cd "$(include_folder)" || exit
  clang++ "${CXX_FLAGS[@]}" -x c++ -MM -I. -isystem "$(eigen_headers 3)" \
    weft/{weft,dlpack,eigen,mpi}.h |
    grep -oP '\bweft/\K\S*\.h\b' | LC_ALL=C sort -u |
    diff -U0 --label tools/package/headers.txt --label "what the top headers reach" \
      weft/tools/package/headers.txt -
)

only_execute_includes_lowering() {
  ! grep -rn --exclude-dir=execute '#include "weft/lowering/' core transforms library
}

report() {
  ((${#FAILED[@]} == 0)) && return
  echo "dev: failed: ${FAILED[*]}" >&2
  return 1
}

lint() {
  FAILED=()
  classify_files "$@"
  on_files CPP clang-format --dry-run --Werror
  on_files STARLARK buildifier -mode=check -lint=warn -warnings="$STARLARK_WARNINGS"
  on_files BASH_SCRIPTS shellcheck --external-sources
  on_files PYTHON ruff format --quiet --diff
  on_files PYTHON ruff check --quiet
  on_files PYTHON mypy --no-error-summary
  installed_headers_are_listed || FAILED+=(installed_headers_are_listed)
  only_execute_includes_lowering || FAILED+=(only_execute_includes_lowering)
  on_files TIDY tidy
  report
}

format() {
  FAILED=()
  classify_files "$@"
  on_files CPP clang-format -i
  on_files STARLARK buildifier -lint=fix -warnings="$STARLARK_WARNINGS"
  on_files PYTHON ruff format --quiet
  report
}
