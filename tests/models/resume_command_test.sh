#!/usr/bin/env bash
# From a CSV file to predictions through the real program, killed on the way: resume_command_test.sh PROGRAM
source "$(dirname "$0")/commands.sh"
table 2003 >fruit.csv

for replicas in 1 2; do
  command=(train net.json --data fruit.csv --epochs 120 --seed 3 --replicas "$replicas")
  "$nnc" "${command[@]}" --out "whole$replicas" >out

  # Killed at once, and then ever later. With a checkpoint after every step, most kills fall within one.
  for delay in 0 0.01 0.03 0.06 0.1 0.15 0.2 0.25 0.3 0.35; do
    "$nnc" "${command[@]}" --out "killed$replicas" --resume --checkpoint-seconds 0 >out 2>&1 &
    sleep "$delay"
    kill -9 $! 2>/dev/null || true
    wait $! 2>/dev/null || (($? == 137)) || fail "$(cat out)"
  done
  # And with epochs in the log that no checkpoint has.
  rm out
  "$nnc" "${command[@]}" --out "killed$replicas" --resume >out 2>&1 &
  await_lines out 16 $!
  kill -9 $!
  wait $! 2>/dev/null || true
  (($(wc -l <"killed$replicas/metrics.jsonl") < 120)) || fail "the run ended before it was killed"
  # It needs no other flag, nor the same working directory.
  env -C "killed$replicas" "$nnc" train --resume --out . >out
  grep -q '^Resuming after [1-9]' out || fail "$(cat out)"
  same_run "whole$replicas" "killed$replicas"
  [[ $(ls "killed$replicas") == $(ls "whole$replicas") ]] || fail "files were left: $(ls "killed$replicas")"
done

"$nnc" merge killed1 -o fruit.nnc >out
rm -r killed1
printf 'colour,note,price,weight\ngreen,a,5560,280\nred,b,5300,150\ngreen,c,5240,120\n' >new.csv
"$nnc" predict fruit.nnc new.csv >out
[[ $(grep -Eo 'pear|plum|lime' out | xargs) == "pear plum lime" ]] || fail "$(cat out)"
"$nnc" eval fruit.nnc --data fruit.csv --json >out
holds "$(last test_accuracy out) > 0.95"

# Ctrl-C writes a checkpoint, and then ends the program as it would any other.
command=(train net.json --data fruit.csv --epochs 120 --seed 3)
"$nnc" "${command[@]}" --out stopped >stopped.out 2>&1 &
await_lines stopped/metrics.jsonl 2 $!
kill -STOP $!
refuses "stopped: holds another run, which is still under way" train --resume --out stopped
kill -INT $! && kill -CONT $!
wait $! && fail "it went on after Ctrl-C"
(($? == 130)) && grep -q 'Add --resume' stopped.out || fail "$(cat stopped.out)"

# What would make it another run is refused, and a full disk is an error. Neither changes the folder.
cp -r stopped before
refuses "add --resume" "${command[@]}" --out stopped
refuses "another model" train mlp --resume --out stopped
refuses "another --seed" train --seed 4 --resume --out stopped
refuses "another --target" train --target price --resume --out stopped
table 2000 >other.csv
refuses "the data is not what this run started with" train --data other.csv --resume --out stopped
refuses "no run to resume in stoped" train --resume --out stoped
diff -r before stopped
(ulimit -f 4 && "$nnc" train --resume --out stopped >out 2>err) && fail "the disk was not full"
grep -q 'checkpoint.safetensors.*File too large' err || fail "$(cat err)"
cmp before/checkpoint.safetensors stopped/checkpoint.safetensors
printf X | dd of=before/checkpoint.safetensors bs=1 seek=$(($(wc -c <before/checkpoint.safetensors) - 9)) conv=notrunc 2>err
refuses "checksum" train --resume --out before
# Nor does --resume start afresh over a model whose checkpoint has been deleted, or take over another program's file.
rm before/checkpoint.safetensors
refuses "before: has no checkpoint to resume from" train --resume --out before
mkdir foreign && echo '{}' >foreign/run.json
refuses "run.json: would be overwritten" "${command[@]}" --resume --out foreign
refuses "run.json: would be overwritten" "${command[@]}" --out foreign

mv fruit.csv moved.csv
"$nnc" train --resume --out stopped --data moved.csv >out
same_run whole1 stopped
"$nnc" train --resume --out stopped >out
same_run whole1 stopped

# With nothing but the data, for classes and for a number. Without --out, the latest run is the one to resume.
table 150 >small.csv
"$nnc" train mlp --data small.csv --json >out 2>err
holds "$(last test_accuracy out) > 0.9"
"$nnc" train mlp --data small.csv --target price --json >out 2>err
holds "$(last test_rmse out) < 10"
"$nnc" train mlp --resume >out
grep -q '^Saved runs/mlp-2/model.safetensors$' out || fail "$(cat out)"

# Options for the data need no configuration, and stay with the run.
"$nnc" train mlp --data small.csv --data-option 'ignore=["fruit"]' --data-option held_out=0.5 --epochs 1 --out options >out
"$nnc" train --resume --out options --epochs 2 >out
grep -q '75 examples to train on' out && grep -q '^epoch 2/2.*RMSE' out || fail "$(cat out)"
rm -r runs
refuses 'did you mean "task"' train mlp --data small.csv --data-option tsak=regress
refuses '--data-option task: "regres" is unknown' train mlp --data small.csv --data-option task=regres
refuses 'try `nnc train mlp`' train --data small.csv
