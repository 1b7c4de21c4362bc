# shellcheck shell=bash
# Runs a plan of steps within a budget of time, and keeps report.txt up to date. Sourced by run.sh.
#
# A finished step is a file in results/, which appears whole or not at all. The report is made from
# those files, so a run that is killed at any moment can go on from them.

PLAN=()
declare -A STEP_SECONDS STEP_COMMAND STEP_MANNER
readonly MAX_JOBS=16

# plan NAME SECONDS MANNER COMMAND...
#
# A step that is `alone` has the machine to itself, and one that is `parallel` shares it with its
# neighbours in the plan. The report has all of the former's output, and the end of the latter's.
plan() {
  PLAN+=("$1")
  STEP_SECONDS[$1]=$2 STEP_MANNER[$1]=$3
  STEP_COMMAND[$1]=$(printf '%q ' "${@:4}")
}

count_results() { cat results/*.txt 2>/dev/null | grep -c "^$1 "; }

report_text() {
  local name file pending=0
  for name in "${PLAN[@]}"; do
    cat "results/$name.txt" 2>/dev/null || { echo "TO DO   $name" && ((++pending)); }
  done
  # An earlier run may have been asked for other parts.
  for file in results/*.txt; do
    name=${file#results/}
    [[ -v STEP_COMMAND[${name%.txt}] ]] || cat "$file" 2>/dev/null
  done
  echo "$(count_results PASSED) steps passed, $(count_results FAILED) failed, $pending to do"
}

write_report() (
  flock 9
  report_text >results/report.part && mv results/report.part report.txt
) 9>results/report.lock

# Prints a step's verdict, and as much of its output as a reader needs.
describe() {
  local name=$1 status=$2 seconds=$3 log=logs/$1.txt
  case $status in
    0) echo "PASSED  $name ($seconds s)" ;;
    124) echo "FAILED  $name (not finished after $seconds s)" ;;
    *) echo "FAILED  $name ($seconds s, status $status)" ;;
  esac
  if [[ ${STEP_MANNER[$name]} == alone ]]; then
    cat "$log"
  elif ((status != 0)); then
    tail -n 25 "$log"
  else
    grep -E '^\[  (PASSED |SKIPPED) \] [0-9]+ test' "$log" || tail -n 2 "$log"
  fi | awk '{ print "    " $0 }'
}

# kill_with_runner GROUP SECONDS
#
# A step has a process group of its own, so it would outlive a runner that gets SIGKILL, and keep the
# GPU from the next run. This watcher is outside both groups.
kill_with_runner() {
  exec timeout "$2" sh -c "tail --pid=$$ --sleep-interval=0.2 -f /dev/null; kill -s KILL -- -$1"
} >/dev/null 2>&1

# Runs as a job of its own.
run_step() {
  local name=$1 limit=${STEP_SECONDS[$1]} start=$SECONDS allowed step watcher status
  allowed=$((DEADLINE - SECONDS < limit ? DEADLINE - SECONDS : limit))
  ((allowed > 0)) || exit 0
  # What is left of a killed run may still be writing to the old log.
  rm -rf "logs/$name.txt" "scratch/$name" && mkdir "scratch/$name" || exit
  TEST_TMPDIR=$PWD/scratch/$name timeout --kill-after=3 "$allowed" \
    bash -c "${STEP_COMMAND[$name]}" </dev/null >"logs/$name.txt" 2>&1 &
  step=$!
  kill_with_runner "$step" $((allowed + 5)) &
  watcher=$!
  trap 'kill "$step" "$watcher" 2>/dev/null; exit' INT TERM HUP
  wait "$step"
  status=$?
  kill "$watcher" 2>/dev/null
  if ((status != 0 && SECONDS - start >= allowed)); then
    # A step that the budget cut short has not failed, and runs again on --resume.
    ((allowed == limit)) || exit 0
    status=124
  fi
  # Nor has one failed that was killed with the whole run, perhaps a moment before the rest of it.
  ((status != 137)) || sleep 1
  kill -0 $$ 2>/dev/null || exit 0
  describe "$name" "$status" $((SECONDS - start)) >"results/$name.part"
  mv "results/$name.part" "results/$name.txt" && write_report
  cat "results/$name.txt"
}

wait_until_fewer_than() {
  while (($(jobs -pr | wc -l) >= $1)); do wait -n; done
}

# Runs the steps that have no result, for at most this many seconds from the script's start. Returns
# 1 if a step has failed, and else 3 if some are left to do.
run_plan() {
  local name jobs
  DEADLINE=$1 jobs=$(nproc)
  mkdir -p logs results scratch && write_report || return
  trap 'jobs -p | xargs -r kill 2>/dev/null; exit 130' INT TERM HUP
  for name in "${PLAN[@]}"; do
    [[ -e results/$name.txt ]] && continue
    wait_until_fewer_than $((jobs < MAX_JOBS ? jobs : MAX_JOBS))
    [[ ${STEP_MANNER[$name]} == alone ]] && wait
    run_step "$name" &
    [[ ${STEP_MANNER[$name]} == alone ]] && wait
  done
  wait
  tail -n 1 report.txt
  grep -q '^FAILED ' report.txt && return 1
  grep -q '^TO DO ' report.txt || return 0
  echo "The budget is spent. --resume goes on from here."
  return 3
}
