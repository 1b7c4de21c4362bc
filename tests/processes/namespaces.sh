#!/usr/bin/env bash
# Usage: namespaces.sh PROGRAM [args]
# Runs two processes as if on two machines: each has a network namespace and a host name of its own,
# and a virtual cable joins them. Exits with 77 where the machine does not allow that.
set -euo pipefail

case ${1:-} in
  --first)
    shift
    ip link set lo up && hostname first || exit 77
    unshare --net --uts sleep 1000 &
    export SECOND=$!
    trap 'kill "$SECOND"' EXIT
    while [[ /proc/$SECOND/ns/net -ef /proc/$$/ns/net ]]; do sleep 0.01; done
    ip link add cable type veth peer name cable netns "$SECOND" || exit 77
    ip address add 10.0.0.1/24 dev cable && ip link set cable up
    "$0" --on 10.0.0.2 'hostname second && ip link set lo up &&
      ip address add 10.0.0.2/24 dev cable && ip link set cable up'
    export HOME=${HOME:-${TEST_TMPDIR:-/tmp}} OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export LSAN_OPTIONS=${LSAN_OPTIONS:-detect_leaks=0}
    "$CONDA_PREFIX/bin/mpirun" --host 10.0.0.1,10.0.0.2 --bind-to none -n 2 \
      --prtemca plm_ssh_agent "$(realpath -s "$0") --on" --mca pml ob1 --mca btl self,tcp "$@"
    ;;
  # What mpirun calls in place of ssh.
  --on) exec nsenter --target "$SECOND" --net --uts bash -c "${*:3}" ;;
  *)
    isolated=(unshare --user --map-root-user --net --uts)
    command -v ip nsenter hostname >/dev/null && "${isolated[@]}" true || exit 77
    exec "${isolated[@]}" "$0" --first "$@"
    ;;
esac
