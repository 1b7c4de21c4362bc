# shellcheck shell=bash
# Creates and activates conda-forge environments under $CACHE. Sourced by ./dev.

readonly MICROMAMBA_RELEASE=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0
readonly MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

die() {
  echo "dev: $*" >&2
  exit 2
}

checksum() { sha256sum | cut -c1-12; }

# Prints the path of micromamba, mamba or conda, fetching the first if there is none.
package_manager() {
  local fetched=$CACHE/micromamba name
  for name in micromamba mamba conda; do
    type -P "$name" && return
  done
  if [[ ! -x $fetched ]]; then
    echo "dev: fetching micromamba" >&2
    curl -fsSL "$MICROMAMBA_RELEASE/micromamba-linux-64" -o "$fetched.part" ||
      die "cannot download micromamba; put micromamba, mamba or conda on PATH"
    sha256sum --check --status <<<"$MICROMAMBA_SHA256  $fetched.part" ||
      die "the downloaded micromamba has the wrong checksum"
    chmod +x "$fetched.part" && mv "$fetched.part" "$fetched"
  fi
  echo "$fetched"
}

# Prints the prefix of the environment that a file describes, creating it on first use. The prefix
# is named after the pins, so that changing one makes a new environment. A .txt file lists packages
# that come without their dependencies.
environment() (
  local prefix manager create=(env create)
  [[ $1 == *.txt ]] && create=(create --no-deps --override-channels --channel conda-forge)
  prefix=$CACHE/env-$(grep -v '^ *#' "$1" | checksum)
  mkdir -p "$CACHE" || exit
  exec 9>"$prefix.lock" && flock 9
  if [[ ! -e $prefix/.complete ]]; then
    manager=$(package_manager) || exit
    echo "dev: creating the environment of ${1#"$ROOT"/} in $prefix" >&2
    rm -rf "$prefix"
    "$manager" "${create[@]}" --yes --prefix "$prefix" --file "$1" >&2 ||
      die "cannot create the environment of $1"
    touch "$prefix/.complete"
  fi
  echo "$prefix"
)

# Prints the folder of the headers of Eigen 3 or 5.
eigen_headers() {
  local prefix
  prefix=$(environment "$ROOT/third_party/eigen$1.yml") && echo "$prefix/include/eigen3"
}

activate() {
  CONDA_PREFIX=$(environment "$1")
  WEFT_CUBLAS_PREFIX=$(environment "$ROOT/third_party/cublas.txt")
  WEFT_NCCL_PREFIX=$(environment "$ROOT/third_party/nccl.txt")
  WEFT_DLPACK_PREFIX=$(environment "$ROOT/third_party/dlpack.txt")
  export CONDA_PREFIX WEFT_CUBLAS_PREFIX WEFT_NCCL_PREFIX WEFT_DLPACK_PREFIX
  export JAVA_HOME=$CONDA_PREFIX/lib/jvm PATH=$CONDA_PREFIX/bin:$PATH
}
