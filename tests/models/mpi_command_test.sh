#!/usr/bin/env bash
# `nnc train` under the real mpirun: mpi_command_test.sh PROGRAM MPIRUN
mpirun=$(realpath -s "$2")
source "$(dirname "$0")/commands.sh"
table 2003 >fruit.csv

# Threads and processes give one device's answer. The last batch of the 1602 rows is too small for all three.
command=(train mlp --data fruit.csv --epochs 2 --batch-size 17 --threads 1 --arg lr=1e-3)
"$nnc" "${command[@]}" --out one >out
"$nnc" "${command[@]}" --out threads --replicas 3 >out
"$mpirun" -n 3 "$nnc" "${command[@]}" --out processes --json >out
cmp out processes/metrics.jsonl
for run in threads processes; do
  for key in loss test_loss; do holds "($(last $key one/metrics.jsonl) - $(last $key $run/metrics.jsonl)) ^ 2 < 1e-10"; done
done

# Many epochs that are each shorter than the time between two polls.
table 60 >small.csv
"$mpirun" -n 2 "$nnc" train mlp --data small.csv --epochs 150 --patience 0 --threads 1 --out short >out
[[ $(wc -l <short/metrics.jsonl) == 150 ]] || fail "$(cat out)"

command=(train net.json --data fruit.csv --epochs 100 --threads 1)
"$mpirun" -n 2 "$nnc" "${command[@]}" --out whole >out
grep -q $'\e' out && fail "a progress bar was written to a file"

# Each rank notes its process, so that the test can reach it.
start() {
  rm out
  "$mpirun" -n 2 bash -c 'echo $$ >rank$OMPI_COMM_WORLD_RANK && exec "$@"' - "$nnc" "${command[@]}" --out broken \
    --resume "$@" >out 2>&1 &
  await_lines out 10 $!
}
ends_with() {
  wait $! && fail "the run did not fail: $(cat out)"
  grep -Eq "$1" out || fail "$(cat out)"
  "$nnc" info broken/checkpoint.safetensors >info
}

start
kill -9 "$(<rank1)"
ends_with 'rank 1'
start
kill -9 "$(<rank0)"
ends_with 'rank 0'
start --timeout 5
kill -STOP "$(<rank1)"
ends_with 'nnc: .*rank'
start
kill -USR1 "$(<rank1)"
ends_with 'Stopped, with a checkpoint'

"$mpirun" -n 2 "$nnc" train --resume --out broken >out
same_run whole broken

"$mpirun" -n 2 "$nnc" "${command[@]}" --out whole >out 2>&1 && fail "a run was overwritten"
grep -q 'whole: holds another run' out || fail "$(cat out)"
"$mpirun" -n 2 "$nnc" "${command[@]}" --replicas 2 >out 2>&1 && fail "both kinds of replicas were taken"
grep -q 'each process has one replica' out || fail "$(cat out)"
table 2000 >other.csv
"$mpirun" -n 1 "$nnc" "${command[@]}" --out mixed : -n 1 -wdir "$PWD" "$nnc" train net.json --data other.csv >out 2>&1 &&
  same_run whole mixed || fail "the ranks did not all take the first one's settings: $(cat out)"
