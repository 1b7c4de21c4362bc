# shellcheck shell=bash
# Defines `gpu_bundle [FILE]`, which packs all that runs on a GPU into one archive. Sourced by ./dev.

readonly MAX_BUNDLE_BYTES=$((55 << 20))

# Prints "TEST GPUS" for each suite that runs on GPUs.
gpu_suites() {
  local gpus
  for gpus in {1..8}; do
    bazel query "attr(tags, 'gpus=$gpus\b', tests(//...))" 2>/dev/null |
      sed -E "s#^//(.*):(.*)_gpu\$#\1/\2 $gpus#"
  done
}

# Copies programs with the files that they read, laid out as when Bazel runs them.
copy_programs() {
  local folder=$1 bin program
  shift
  bin=$(bazel info bazel-bin 2>/dev/null)
  for program in "$@"; do
    tar -C "$bin/$program.runfiles/weft" --dereference --exclude='_solib_*' --exclude=./external \
      --exclude=libweft.so -cf - . | tar -C "$folder" --skip-old-files -xf -
    # An example looks for its data beside itself.
    [[ $program == examples/* ]] || continue
    mkdir "$folder/$program.runfiles" && ln -s ../.. "$folder/$program.runfiles/weft"
  done
  mkdir -p "$folder/lib" "$folder/tools/gpu_simulator"
  cp "$bin/libweft.so" "$folder/lib"
  cp -f "$bin"/tools/gpu_simulator/lib{cuda,cublas,nccl}.so.*[0-9] "$folder/tools/gpu_simulator"
  chmod -R u+w "$folder"
}

# Copies the environment's libraries that the programs load, and drops all symbol tables.
add_libraries() {
  local folder=$1 binaries
  mapfile -t binaries < <(find "$folder" -type f -perm -u+x -exec grep -lUaP '^\x7fELF' {} +)
  LD_LIBRARY_PATH=$folder/lib:$CONDA_PREFIX/lib ldd "${binaries[@]}" |
    awk -v prefix="$CONDA_PREFIX/lib/" 'index($3, prefix) == 1 { print $3 }' | sort -u |
    xargs cp -L -t "$folder/lib"
  llvm-strip "${binaries[@]}" "$folder"/lib/lib{stdc++,gcc_s,gfortran}.so*
}

fill_bundle() {
  local folder=$1 suites programs targets
  suites=$(gpu_suites)
  mapfile -t programs < <(
    cut -d' ' -f1 <<<"$suites"
    basename -s .cc "$ROOT"/examples/*.cc | sed 's#^#examples/#'
    echo bench/bench
  )
  mapfile -t targets < <(printf '%s\n' "${programs[@]}" | sed -E 's#(.*)/#//\1:#')
  bazel build --show_result=0 //:libweft.so //tools/gpu_simulator "${targets[@]}"

  copy_programs "$folder" "${programs[@]}"
  add_libraries "$folder"
  echo "$suites" >"$folder/suites.txt"
  cp "$ROOT"/bench/*.py "$folder/bench"
  install "$ROOT/tools/gpu_bundle/run.sh" "$folder/run"
  cp "$ROOT/tools/gpu_bundle/steps.sh" "$folder"
}

gpu_bundle() {
  local archive scratch
  archive=$(realpath -m "${1:-weft-gpu.tar.xz}")
  scratch=$(mktemp -d) && mkdir "$scratch/weft-gpu"
  # shellcheck disable=SC2064 # The path is known now, and the variable is gone by then.
  trap "rm -rf '$scratch'" EXIT
  fill_bundle "$scratch/weft-gpu"
  echo "dev: compressing, which takes a few minutes" >&2
  tar -C "$scratch" --sort=name -cf - weft-gpu | xz --x86 --lzma2=preset=6,dict=64MiB >"$archive"
  (($(stat -c %s "$archive") <= MAX_BUNDLE_BYTES)) || die "$archive is larger than 55 MiB"
  du -h "$archive"
}
