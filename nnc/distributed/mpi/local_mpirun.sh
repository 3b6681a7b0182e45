#!/usr/bin/env bash
# mpirun for a Bazel test: any number of ranks, all on this machine, that talk through shared memory alone.
# mpirun itself listens on every interface that it sees, so the test should have the tag "block-network".
set -euo pipefail

mpirun=$(realpath "$TEST_SRCDIR/libraries/bin/mpirun")
export HOME=$TEST_TMPDIR TMPDIR=$TEST_TMPDIR
# Open MPI never frees some of its memory.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0
# Tests run side by side, so they must not all be bound to the first cores.
exec "$mpirun" --allow-run-as-root --oversubscribe --bind-to none \
  --host localhost --prtemca plm_ssh_agent false \
  --mca pml ob1 --mca btl self,sm --mca coll ^ucc --mca accelerator null \
  --mca btl_sm_backing_directory "$TEST_TMPDIR" --mca osc_sm_backing_directory "$TEST_TMPDIR" "$@"
