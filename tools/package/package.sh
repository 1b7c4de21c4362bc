# shellcheck shell=bash
# Defines `install_tree PREFIX` and `package`, which make the tree that users build against. Sourced
# by ./dev.

VERSION=$(<"$ROOT/VERSION")
readonly VERSION

# The conda-forge packages whose code is in the tree. GCC's have no licence files of their own.
readonly BUNDLED_PACKAGES=(llvmdev mlir llvm-openmp onednn libopenblas libzlib zstd fmt nlohmann_json
  cli11)

copy_headers() {
  mkdir "$1/include/weft"
  (cd "$ROOT" && xargs cp --parents -t "$1/include/weft" <tools/package/headers.txt)
  install -D -m 644 -t "$1/include/weft/third_party" "$WEFT_DLPACK_PREFIX/include/dlpack/dlpack.h"
}

copy_binaries() {
  local tree=$1 bin
  bazel build --show_result=0 //:libweft.so //tools/gpu_simulator //tools/weft_opt:weft-opt
  bin=$(bazel info bazel-bin 2>/dev/null)
  install "$bin/libweft.so" "$tree/lib"
  install "$bin/tools/weft_opt/weft-opt" "$tree/bin"
  install "$bin"/tools/gpu_simulator/lib{cuda,cublas,nccl}.so.*[0-9] "$tree/lib/weft/gpu_simulator"
}

# Copies the environment's libraries that the binaries load. Those look for each other beside them.
copy_libraries() {
  local tree=$1 binaries=("$1"/bin/* "$1"/lib/libweft.so "$1"/lib/weft/gpu_simulator/*)
  LD_LIBRARY_PATH=$tree/lib:$CONDA_PREFIX/lib ldd "${binaries[@]}" |
    awk -v prefix="$CONDA_PREFIX/lib/" 'index($3, prefix) == 1 { print $3 }' | sort -u |
    xargs install -t "$tree/lib/weft"
  llvm-strip --strip-unneeded "${binaries[@]}"
  llvm-strip --strip-debug "$tree"/lib/weft/*.so*
  # One OpenMP runtime answers to both names, and the linker must find the newer libstdc++.
  ln -sf libomp.so "$tree/lib/weft/libgomp.so.1"
  ln -s libstdc++.so.6 "$tree/lib/weft/libstdc++.so"
}

# Prints the offset in a library of its demand for a version of another's symbols.
version_demand() {
  local table entry
  read -r table entry < <(llvm-readelf --version-info "$1" | awk -v version="$2" '
    /Offset:/ { table = $4 }
    $2 == "Name:" && $3 == version { print table, $1 }') || die "$1 does not ask for $2"
  echo $((table + ${entry%:}))
}

# A plug-in gets the libstdc++ that its host has loaded, which may be GCC 12's. oneDNN takes one
# later function, __cxa_call_terminate, so it gets std::terminate, which ends the process too.
make_onednn_load_with_gcc_12() {
  local library=$1/lib/weft/libdnnl.so.3 old new field
  patchelf --clear-symbol-version __cxa_call_terminate "$library"
  patchelf --rename-dynamic-symbols <(echo __cxa_call_terminate _ZSt9terminatev) "$library"
  # patchelf leaves the demand for that version, so it gets the hash and the name of an old one.
  old=$(version_demand "$library" CXXABI_1.3)
  new=$(version_demand "$library" CXXABI_1.3.15)
  for field in 0 8; do
    dd if="$library" of="$library" bs=1 count=4 skip=$((old + field)) seek=$((new + field)) \
      conv=notrunc status=none
  done
}

patchelf() { "$(environment "$ROOT/tools/package/environment.yml")/bin/patchelf" "$@"; }

# shellcheck disable=SC2016 # The loader expands $ORIGIN.
make_relocatable() {
  local tree=$1
  patchelf --force-rpath --set-rpath '$ORIGIN/weft' "$tree/lib/libweft.so"
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib:$ORIGIN/../lib/weft' "$tree/bin/weft-opt"
  patchelf --force-rpath --set-rpath '$ORIGIN:$ORIGIN/..' "$tree"/lib/weft/gpu_simulator/*
}

write_build_files() {
  local tree=$1 file
  for file in cmake/Weft/WeftConfig{,Version}.cmake pkgconfig/weft.pc; do
    sed "s/@VERSION@/$VERSION/" "$ROOT/tools/package/${file##*/}.in" >"$tree/lib/$file"
  done
  cp "$ROOT/tools/package/WeftAddLibrary.cmake" "$tree/lib/cmake/Weft"
  grep '^race:' "$ROOT/runtime/tsan_suppressions.h" >"$tree/share/weft/tsan.supp"
}

# The examples come with the headers of fmt, CLI11 and nlohmann_json. Only `gpt` needs more.
copy_examples() {
  local examples=$1/share/weft/examples
  cp -r "$ROOT/examples" "$examples" && find "$examples" -name BUILD -delete
  mkdir "$examples/third_party" && cp -r "$CONDA_PREFIX"/include/{fmt,CLI,nlohmann} "$examples/third_party"
}

# Takes the folder to copy into, an environment and one of its packages.
copy_licence() {
  local licences=$1 prefix=$2 name=$3 unpacked
  unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$prefix/conda-meta/$name"-[0-9]*.json)
  [[ -d $unpacked/info/licenses ]] ||
    die "the licence of $name has left the package cache; remove $prefix and try again"
  cp -r "$unpacked/info/licenses" "$licences/$name"
}

copy_licences() {
  local licences=$1/share/weft/licenses name
  mkdir -p "$licences/weft" && cp "$ROOT/LICENSE" "$licences/weft"
  cp -r "$ROOT/third_party/gcc" "$licences"
  cp "$CONDA_PREFIX/share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION" "$licences/gcc"
  for name in "${BUNDLED_PACKAGES[@]}"; do copy_licence "$licences" "$CONDA_PREFIX" "$name"; done
  copy_licence "$licences" "$WEFT_NCCL_PREFIX" nccl
  copy_licence "$licences" "$WEFT_DLPACK_PREFIX" dlpack
}

# Fills an empty folder.
make_tree() {
  local tree=$1
  mkdir -p "$tree"/{bin,include,lib/{cmake/Weft,pkgconfig,weft/gpu_simulator},share/weft}
  copy_headers "$tree"
  copy_binaries "$tree"
  copy_libraries "$tree"
  make_onednn_load_with_gcc_12 "$tree"
  make_relocatable "$tree"
  write_build_files "$tree"
  copy_examples "$tree"
  copy_licences "$tree"
}

make_scratch() {
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
}

install_tree() {
  (($# == 1)) && [[ -n $1 ]] || die "install needs one folder, such as ~/.local"
  mkdir -p "$1" && [[ -w $1 ]] || die "cannot write to $1"
  make_scratch
  make_tree "$SCRATCH"
  # Files are replaced and not overwritten, because a running program may have the old ones mapped.
  cp -r --remove-destination "$SCRATCH"/* "$1"
  echo "dev: installed Weft $VERSION in $1" >&2
}

package() {
  (($# == 0)) || die "package takes no arguments"
  local name=weft-$VERSION-linux-x86_64
  make_scratch
  make_tree "$SCRATCH/$name"
  mkdir -p "$ROOT/dist"
  tar -C "$SCRATCH" --sort=name --owner=0 --group=0 -czf "$ROOT/dist/$name.tar.gz" "$name"
  echo "$ROOT/dist/$name.tar.gz"
}
