#!/usr/bin/env bash
# Runs a release's program on the files beside this script.
exec "$1" tests/compatibility "$TEST_TMPDIR"
