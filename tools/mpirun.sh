#!/usr/bin/env bash
# Usage: mpirun.sh N PROGRAM [args]
# Starts N processes on this machine with the environment's mpirun. ./dev and the tests use it.
set -euo pipefail

count=$1
shift

# Weft sizes its threads by the cores that it may use, so each process is bound to its share.
share=$(($(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc) / count))
placement=(--map-by "slot:PE=$share:HWTCPUS" --bind-to hwthread:if-supported)
((share > 0)) || placement=(--map-by slot:OVERSUBSCRIBE --bind-to none)

# Containers run as root, often with no home. Shared memory is all that one machine needs.
export HOME=${HOME:-${TEST_TMPDIR:-/tmp}} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=${OMPI_MCA_pml:-ob1} OMPI_MCA_btl=${OMPI_MCA_btl:-self,sm}
# Open MPI does not free all that it takes, which would fail a program built with AddressSanitizer.
export LSAN_OPTIONS=${LSAN_OPTIONS:-detect_leaks=0}

exec "$CONDA_PREFIX/bin/mpirun" --host "localhost:$count" "${placement[@]}" -n "$count" "$@"
