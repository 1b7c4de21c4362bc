#!/usr/bin/env bash
# The GPU bundle's runner, on steps that pass, fail, hang, and kill it.
set -euo pipefail
export STEPS=$PWD/tools/gpu_bundle/steps.sh
cd "$TEST_TMPDIR"

cat >runner.sh <<'END'
source "$STEPS"
plan first 30 alone sh -c 'echo ran >>first.count'
plan hangs 1 parallel sleep 600
plan fails 30 parallel sh -c 'echo the reason; exit 5'
plan kills 30 alone sh -c "test -e killed || { touch killed; kill -s KILL -- -$$ \$\$ \$PPID; }"
plan slow 30 alone sh -c 'test -e cut || { touch cut; sleep 600; }'
plan last 30 parallel true
run_plan "$1"
END

# expect_report BUDGET STATUS VERDICT...
expect_report() {
  local status=0
  setsid bash runner.sh "$1" || status=$?
  ((status == $2)) || { echo "the status is $status, not $2" && return 1; }
  diff <(printf '%s\n' "${@:3}") <(sed -nE 's/^(PASSED|FAILED|TO DO) +(\w+).*/\1 \2/p' report.txt)
}

done_early=('PASSED first' 'FAILED hangs' 'FAILED fails')
expect_report 100 137 "${done_early[@]}" 'TO DO kills' 'TO DO slow' 'TO DO last'
expect_report 4 1 "${done_early[@]}" 'PASSED kills' 'TO DO slow' 'TO DO last'
expect_report 100 1 "${done_early[@]}" 'PASSED kills' 'PASSED slow' 'PASSED last'
[[ $(<first.count) == ran ]]
grep -q 'hangs (not finished after' report.txt
grep -q '^    the reason$' report.txt
[[ $(tail -n 1 report.txt) == '4 steps passed, 2 failed, 0 to do' ]]

# A step that kills only the runner is ended with it, and has no verdict. Results of the other plan
# stay in the report.
cat >runner.sh <<'END'
source "$STEPS"
plan orphan 300 alone flock held sh -c "test -e left || { touch left; kill -s KILL $$; sleep 300; }"
run_plan "$1"
END
earlier=('FAILED fails' 'PASSED first' 'FAILED hangs' 'PASSED kills' 'PASSED last' 'PASSED slow')
expect_report 400 137 'TO DO orphan' "${earlier[@]}"
flock --wait 30 held true
expect_report 400 1 'PASSED orphan' "${earlier[@]}"
