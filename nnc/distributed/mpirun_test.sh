#!/usr/bin/env bash
# Runs the cases of communicator_test.cc on the processes of a real mpirun.
set -uo pipefail

program=$1
log=$TEST_TMPDIR/log
# The ranks must not all write this test's report.
unset XML_OUTPUT_FILE TEST_PREMATURE_EXIT_FILE

fail() {
  cat "$log"
  echo "FAILED: $*"
  exit 1
}

# launch RANKS FILTER [OPTION...]. A hang ends with status 124.
launch() { timeout 120 nnc/distributed/mpi/local_mpirun -n "$1" "${@:3}" "$program" --gtest_filter="$2" >"$log" 2>&1; }

passes() {
  launch "$@" || fail "$*"
  [[ $(grep -o 'PASSED  \] [1-9]' "$log" | wc -l) == "$1" ]] || fail "not every rank ran $2"
}

# stops MESSAGE COMMAND...
stops() {
  "${@:2}"
  local status=$?
  ((status != 0 && status != 124)) || fail "status $status from ${*:2}"
  grep -q -- "$1" "$log" || fail "no '$1' from ${*:2}"
}

passes 3 'Processes.Know*:Ranks.*/cpu_*:Failure.RanksThatDisagree*/cpu_eager'
# Without shared windows all goes as messages, as between machines: in one round for two ranks, and in two for three.
OMPI_MCA_osc=^sm,rdma,ucx passes 2 'Ranks.*/cpu_*:Failure.AStepWithABad*/cpu_compiled'
OMPI_MCA_osc=^sm,rdma,ucx passes 3 'Ranks.*/cpu_*:Failure.RanksThatDisagree*/cpu_compiled'
passes 3 'Failure.AStepWithAStray*/cpu_compiled'
passes 3 'Failure.AnAbort*/cpu_compiled'
passes 3 'Failure.ARankThatLeaves*/cpu_eager'

# mpirun notices a rank that dies. Only the deadline notices one that hangs.
NNC_TEST_SIGNAL=KILL stops 'signal 9' launch 3 Processes.LoseARank
NNC_TEST_SIGNAL=STOP NNC_TEST_IMPATIENT=1 stops 'no answer from rank 1 within 5 s' launch 3 Processes.LoseARank

# Ranks never run on as if each were alone.
NNC_MPI_BACKEND=missing.so stops "cannot load nnc's MPI back end" launch 2 "Processes.Know*"
SLURM_STEP_NUM_TASKS=2 stops '2 processes were started, but MPI has found 1' \
  launch 1 "Processes.Know*" env -u OMPI_COMM_WORLD_SIZE
