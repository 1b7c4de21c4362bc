#!/usr/bin/env bash
# Checks and times Weft on this machine's GPUs, the most telling things first.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")" || exit
# shellcheck source=tools/gpu_bundle/steps.sh
source ./steps.sh

usage() {
  cat <<'END'
Usage: ./run [--budget SECONDS] [--resume] [--gpu-sim N] [examples] [bench] [tests]

  --budget SECONDS  stop after this long (default: 540)
  --resume          keep the results so far, and do the steps that have none
  --gpu-sim N       use N simulated GPUs

All three parts run unless some are named. WORKLOADS="NAME ..." narrows the benchmark. The results
are in report.txt as they come, and the whole output of each step is in logs/.
END
}

refuse() {
  echo "run: $*" >&2
  exit 2
}

readonly SMALL=(jit_call eager_grad ode_grad leapfrog heat_stencil gelu_grad softmax layernorm_grad
  random_normal embedding_grad)
readonly MODELS=(mlp_step lenet_step per_example_grad_norms empirical_ntk attention_grad)
readonly TWO_GPUS=(rule30_call rule30_scan psum_16mb mlp_pmap_step)
readonly LARGE=({heat_stencil,gelu_grad,softmax,layernorm_grad,embedding_grad}_large)

# Python knows best where pip has put cuBLAS and NCCL. Weft's own search only guesses.
pip_library_folders() {
  python3 -c 'import glob, sys
print(*(f for p in sys.path if p for f in glob.glob(p + "/nvidia/*/lib")), sep=":")' 2>/dev/null
}

describe_machine() {
  uname -srm && echo "$(nproc) cores:$(grep -m 1 '^model name' /proc/cpuinfo | cut -d: -f2)"
  if [[ -n ${WEFT_SIM_GPUS:-} ]]; then
    echo "These GPUs are simulated, and all times are those of the simulator."
  else
    nvidia-smi --query-gpu=name,driver_version,memory.total,compute_cap --format=csv
    python3 -m pip list 2>/dev/null | grep -E '^(jax|torch|nvidia-(cublas|nccl)\S*) '
  fi
  examples/devices --list
}

plan_first_steps() {
  local case
  plan machine 30 alone describe_machine
  for case in Kernel Product Collective; do
    plan "first_${case,}" 30 alone env WEFT_ALWAYS_NCCL=1 tests/gpu/first_steps_test \
      --gtest_brief=1 --gtest_filter="FirstSteps.$case"
  done
}

rule30_equals_that_of_the_cpu() {
  local picture
  picture=$(examples/rule30) && [[ $picture == "$(WEFT_BACKEND=cpu examples/rule30 --devices 1)" ]]
}

plan_examples() {
  local name
  plan collectives 60 alone env WEFT_ALWAYS_NCCL=1 examples/devices --repeats 3 --kib "$KIB"
  plan rule30 60 parallel rule30_equals_that_of_the_cpu
  plan mnist 60 parallel examples/mnist --epochs 1
  [[ -z ${WEFT_SIM_GPUS:-} ]] || return 0
  plan lenet 60 parallel examples/lenet --epochs 1
  plan heat 60 parallel examples/heat --plot scratch/heat/heat.svg
  plan mcmc 60 parallel examples/mcmc --warmup 200 --draws 200 --plot scratch/mcmc/mcmc.svg
  for name in ntk taylor intervals root_finder; do plan "$name" 60 parallel "examples/$name"; done
}

# Prints "jax" or "torch" if Python has one of them for CUDA. Importing either would take seconds.
find_peer() {
  python3 -c 'import importlib.metadata as metadata
names = " ".join(package.name or "" for package in metadata.distributions()).replace("_", "-")
print("jax" if " jax-cuda" in " " + names else "torch" if "torch" in names.split() else "")' 2>/dev/null
}

# plan_comparison NAME PRECISION WORKLOAD...
plan_comparison() {
  if [[ -n $PEER ]]; then
    plan "$1" 150 alone env JAX_PLATFORMS=cuda python3 -B bench/compare_gpu.py bench/bench "$PEER" "${@:2}"
  else
    plan "$1" 150 alone bench/bench --seconds 0.25 --precision "${@:2}"
  fi
}

plan_bench() {
  local small=("${SMALL[@]}" "${MODELS[@]}") large=("${LARGE[@]}" "${MODELS[@]/%/_large}") named
  read -ra named <<<"${WORKLOADS:-}"
  if [[ -n ${WEFT_SIM_GPUS:-} ]]; then
    PEER='' && ((${#named[@]} > 0)) || named=(jit_call softmax mlp_step)
  fi
  PEER=${PEER-$(find_peer)}
  if ((${#named[@]} > 0)); then
    plan_comparison bench_f32 f32 "${named[@]}"
    return
  fi
  ((GPUS < 2)) || small+=("${TWO_GPUS[@]}")
  if [[ $PEER != torch ]]; then
    large+=(random_normal_large)
    plan_comparison bench_small_f32 f32 "${small[@]}"
  fi
  plan_comparison bench_large_f32 f32 card_memory card_product "${large[@]}"
  plan_comparison bench_large_tf32 tf32 card_memory card_product "${MODELS[@]/%/_large}"
}

# Prints the setting that shows a program the first N GPUs. A suite is written for an exact number,
# and with fewer it skips the cases that need more.
only_gpus() {
  local count=$(($1 < GPUS ? $1 : GPUS))
  if [[ -n ${WEFT_SIM_GPUS:-} ]]; then
    echo "WEFT_SIM_GPUS=$count"
  else
    echo "CUDA_VISIBLE_DEVICES=$(cut -d, -f"1-$count" <<<"${CUDA_VISIBLE_DEVICES:-$(seq -s, 0 "$1")}")"
  fi
}

# The driver compiles thousands of kernels for some suites, so those are cut into parts.
parts_of() {
  case $1 in
    */random_test | */elementwise_test | */kernels_test | */rules_test) echo 6 ;;
    *) echo 1 ;;
  esac
}

plan_tests() {
  local suite needed parts part name
  while read -r suite needed; do
    parts=$(parts_of "$suite")
    for ((part = 0; part < parts; ++part)); do
      name=${suite//\//_} && ((parts == 1)) || name+=_$((part + 1))
      plan "$name" "$SUITE_SECONDS" parallel env "$(only_gpus "$needed")" WEFT_ALWAYS_NCCL=1 \
        GTEST_TOTAL_SHARDS="$parts" GTEST_SHARD_INDEX="$part" "./$suite"
    done
  done <suites.txt
}

budget=540 resumes=false parts=()
KIB=4096 SUITE_SECONDS=150
# The driver's cache of compiled kernels would flatter a first call, and slow parallel suites.
export WEFT_BACKEND=cuda CUDA_CACHE_DISABLE=1
export -f describe_machine rule30_equals_that_of_the_cpu
libraries=$PWD/lib
while (($# > 0)); do
  case $1 in
    --budget | --gpu-sim)
      [[ ${2:-} =~ ^[1-9][0-9]{0,5}$ ]] || refuse "$1 needs a whole number above 0, not '${2:-}'"
      if [[ $1 == --budget ]]; then
        budget=$2
      else
        export WEFT_SIM_GPUS=$2
        libraries=$PWD/tools/gpu_simulator:$libraries KIB=4 SUITE_SECONDS=900
      fi
      shift
      ;;
    --resume) resumes=true ;;
    examples | bench | tests) parts+=("$1") ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && refuse "unknown argument '$1'" ;;
  esac
  shift
done
for folders in "${LD_LIBRARY_PATH:-}" "$(pip_library_folders)"; do libraries+=${folders:+:$folders}; done
export LD_LIBRARY_PATH=$libraries

if ! cards=$(timeout 30 examples/devices --list 2>&1); then
  echo "run: Weft finds no GPU that works. ${cards:-The driver did not answer in 30 s.}" >&2
  exit 1
fi
GPUS=$(wc -l <<<"$cards")
$resumes || rm -rf logs results scratch
plan_first_steps
for part in examples bench tests; do
  if ((${#parts[@]} == 0)) || [[ " ${parts[*]} " == *" $part "* ]]; then "plan_$part"; fi
done
run_plan "$budget"
