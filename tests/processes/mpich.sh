#!/usr/bin/env bash
# Usage: mpich.sh N PROGRAM [args]
# Starts N processes on this machine with MPICH, as tools/mpirun.sh does with Open MPI.
set -euo pipefail

# Shared memory is all that one machine needs.
export UCX_TLS=self,sm LSAN_OPTIONS=${LSAN_OPTIONS:-detect_leaks=0}
exec "$(realpath external/mpich/mpiexec)" -launcher fork -hosts 127.0.0.1 -n "$@"
