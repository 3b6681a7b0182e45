#!/usr/bin/env bash
# Runs the real programs: view_commands_test.sh NNC NNC_VIEW DEMO GRAPHVIZ_DOT
set -euo pipefail
nnc=$(realpath "$1")
view=$(realpath "$2")
demo=$(realpath "$3")
graphviz=$(realpath "$4")
cd "$TEST_TMPDIR"
export NNC_RUNS=$PWD/live

# gives STATUS PATTERN ARGUMENTS...: that exit code, and a line that matches, on standard error if it is 2.
gives() {
  local status=0
  "$view" "${@:3}" >out 2>err || status=$?
  if [[ $status != "$1" ]] || ! grep -qE -- "$2" "$([[ $1 == 2 ]] && echo err || echo out)"; then
    echo "nnc-view ${*:3} gave exit $status, and no '$2' in: $(cat out err)" >&2
    exit 1
  fi
}

"$nnc" train mlp --epochs 2 --threads 1 --out narrow --record narrow.nncr >/dev/null
"$nnc" train mlp --epochs 2 --threads 1 --out wide --record wide.nncr --arg width=160 >/dev/null
gives 0 '^Problems: none' report narrow.nncr
gives 0 '"state": ?"finished".*"arena_bytes": ?[1-9]' report narrow.nncr --json
gives 0 '^Structure: the same' diff narrow.nncr narrow.nncr
gives 1 'changed +head.weight +f32\[10, 128\] → f32\[10, 160\]' diff narrow.nncr wide.nncr
gives 1 '"kind": ?"reshaped"' diff narrow.nncr wide.nncr --json
for options in '--depth 1' '--stage fuse' '--stage compiled --color-by time' '--color-by gradient'; do
  read -ra flags <<<"$options"
  gives 0 'matmul|head' dot narrow.nncr "${flags[@]}"
  "$graphviz" -Tsvg out >drawing.svg
done

"$nnc" merge narrow -o model.safetensors >/dev/null
gives 0 '118282 parameters' report model.safetensors
gives 0 'head' dot model.safetensors
"$nnc" train mlp --epochs 1 --threads 1 --out other --record tiny.nncr --record-max-size 4K >/dev/null 2>err
grep -q 'no room for the graph' err
"$nnc" merge other -o other.safetensors >/dev/null
gives 1 'first differ.*weight: mean' diff model.safetensors other.safetensors
gives 0 '^Values: the same' diff model.safetensors model.safetensors
gives 2 'is a folder' report other

# A table's schema marks its number columns with NaN, which does no harm.
(echo a,b,label && for i in {1..200}; do echo "$i,$((i % 7)),$((i > 100))"; done) >table.csv
"$nnc" train mlp --data table.csv --epochs 2 --threads 1 --out table --record table.nncr >/dev/null
gives 0 '^Problems: none' report table.nncr
gives 2 'no graph' report narrow/model.safetensors

"$demo" --blocks 0 --threads 1 --plant nan --fault-at 3 >/dev/null 2>&1 && exit 1
gives 1 'step 3: log gave -inf at \[' report nan-step3.nncr
gives 1 'fails again, at the same op and element' replay nan-step3.nncr
gives 1 '"same": ?true.*"element": ?"-inf"' replay nan-step3.nncr --json
mkdir -p viz/examples
seq -f 'line %g' 300 >viz/examples/demo.cc
touch -d '-1 hour' viz/examples/demo.cc
gives 1 '> +([0-9]+)  line \1$' report nan-step3.nncr
grep -q 'newer than the run' out && exit 1
touch -d '+1 hour' viz/examples/demo.cc
gives 1 'newer than the run' replay nan-step3.nncr
gives 2 'narrow.nncr' replay narrow.nncr
"$demo" --blocks 0 --threads 1 --plant gradient-nan --fault-at 2 >/dev/null 2>&1 && exit 1
gives 1 'in the gradient of sqrt, gave (nan|-?inf) at' replay nan-step2.nncr

"$demo" --blocks 0 --threads 1 --steps 2 --record typo.nncr --watch adapter/relu --watch adaptr/relu >/dev/null 2>err
[[ $(cat err) == 'nnc: no step had this value to watch: adaptr/relu' ]]

gives 2 'no run is live' report
"$demo" --blocks 0 --threads 1 --steps 0 --sleep 2 --plant dead --sample-every 5 >/dev/null &
trainer=$!
trap 'kill $trainer' EXIT
until compgen -G 'live/*.sock' >/dev/null; do sleep 0.1; done
gives 1 'adapter/relu is dead' report
gives 0 'adapter' dot
gives 0 '^live.nncr: [0-9]+ records of steps' record -o live.nncr --seconds 1 --max-size 10M --watch adapter/relu
[[ $(stat -c %a live.nncr) == 600 ]]
gives 1 'adapter/relu is dead' report live.nncr
gives 2 'exists; --force' record -o live.nncr
gives 2 'expected a size' record -o other.nncr --max-size lots
gives 2 'only a live run' record narrow.nncr -o other.nncr
[[ ! -e other.nncr ]]

head -c "$(($(stat -c %s narrow.nncr) - 500))" narrow.nncr >cut.nncr
gives 0 '^Problems: none' report cut.nncr
grep -q 'last whole record' err
gives 2 'missing.nncr' report missing.nncr
gives 2 'source root is not a folder' report narrow.nncr --source-root missing
gives 2 'needs a plan, and --stage compiled' dot narrow.nncr --color-by time
gives 0 '"target": ?"search 100,000 ops"' bench --quick --json
[[ $(wc -l <out) == 18 ]]  # V17: a line for each target.
