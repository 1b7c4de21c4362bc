#!/usr/bin/env bash
# Runs Weft's tests, examples and benchmark on this machine's GPUs, and writes report.txt.
#
#   ./run [--gpu-sim N] [tests] [examples] [bench]
#
# It does all three parts unless some are named. WORKLOADS="NAME ..." narrows the benchmark. Whole
# logs are kept in logs/.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")" || exit

export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} WEFT_BACKEND=cuda
if [[ ${1:-} == --gpu-sim ]]; then
  export LD_LIBRARY_PATH=$PWD/tools/gpu_simulator:$LD_LIBRARY_PATH WEFT_SIM_GPUS=${2:?needs a number}
  shift 2
fi
(($# > 0)) || set -- tests examples bench
failures=0

say() { echo "$@" | tee -a report.txt; }

# Runs a command, and reports its verdict, with the end of its output if it fails.
attempt() {
  local name=$1 log=logs/${1//[ \/]/_}.txt start=$SECONDS
  shift
  if timeout 1800 "$@" >"$log" 2>&1; then
    say "PASSED  $name ($((SECONDS - start)) s)"
  else
    say "FAILED  $name ($((SECONDS - start)) s)"
    say "$(tail -n 25 "$log")"
    ((++failures))
  fi
}

# Prints the setting that shows a program the first N GPUs. A suite is written for an exact number.
only_gpus() {
  if [[ -n ${WEFT_SIM_GPUS:-} ]]; then
    echo "WEFT_SIM_GPUS=$1"
  else
    echo "CUDA_VISIBLE_DEVICES=$(cut -d, -f"1-$1" <<<"${CUDA_VISIBLE_DEVICES:-$(seq -s, 0 "$1")}")"
  fi
}

run_tests() {
  local suite needed
  while read -r suite needed <&3; do
    if ((needed > gpus)); then
      say "SKIPPED $suite: it needs $needed GPUs"
    else
      attempt "$suite" env "$(only_gpus "$needed")" "./$suite"
    fi
  done 3<suites.txt
}

run_examples() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  attempt rule30 bash -c 'cmp <(examples/rule30) <(WEFT_BACKEND=cpu examples/rule30 --devices 1)'
  attempt mnist examples/mnist --epochs 1
  say "$(<logs/mnist.txt)"
}

possible_workloads() {
  sed -n '/^@workload/ { n; s/^def \(.*\)(.*/\1/p }' bench/jax_bench.py |
    if ((gpus < 2)); then grep -v 'rule30\|psum\|pmap'; else cat; fi
}

run_bench() {
  local workloads
  read -ra workloads <<<"${WORKLOADS:-$(possible_workloads | xargs)}"
  [[ -z ${WEFT_SIM_GPUS:-} ]] || say "These times are those of a simulator, not of a GPU."
  if python3 -c 'import jax; jax.devices("cuda")' 2>/dev/null; then
    attempt bench env JAX_PLATFORMS=cuda python3 -B bench/compare.py bench/bench "${workloads[@]}"
  else
    say "JAX for CUDA is not installed, so Weft is timed alone."
    attempt bench bench/bench "${workloads[@]}"
  fi
  say "$(<logs/bench.txt)"
}

mkdir -p logs && : >report.txt
if ! cards=$(examples/devices --list 2>&1); then
  say "$cards"
  exit 1
fi
gpus=$(wc -l <<<"$cards")
say "$cards"
for part in "$@"; do
  case $part in
    tests | examples | bench) "run_$part" ;;
    *) echo "usage: ./run [--gpu-sim N] [tests] [examples] [bench]" >&2 && exit 2 ;;
  esac
done
say "$failures failed"
((failures == 0))
