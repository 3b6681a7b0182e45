# What the tests of `nnc train` share. Their first argument is the program.
set -euo pipefail
nnc=$(realpath "$1")
cd "$(mktemp -d "${TEST_TMPDIR:-/tmp}/train.XXXXXX")"

fail() {
  echo "FAILED at line ${BASH_LINENO[-2]}: $*" >&2
  exit 1
}

# refuses MESSAGE ARGUMENTS...: exit 2, one line that holds MESSAGE, and no training.
refuses() {
  local status=0
  "$nnc" "${@:2}" >out 2>err || status=$?
  [[ $status == 2 && $(wc -l <err) == 1 && $(<err) == *"$1"* && ! -s out && -z $(ls runs 2>/dev/null) ]] ||
    fail "nnc ${*:2} gave exit $status and: $(cat out err)"
}

# table ROWS: the fruit follows from the weight and the colour, and the price from the weight.
table() {
  awk -v rows="$1" 'BEGIN {
    print "weight,colour,price,fruit"
    for (i = 0; i < rows; ++i) {
      weight = 100 + i * 7919 % 2003 / 10
      print weight "," (i % 3 ? "green" : "red") "," 5000 + 2 * weight "," (i % 3 ? weight > 200 ? "pear" : "lime" : "plum")
    }
  }'
}

# A model with all that a checkpoint could forget.
cat >net.json <<'EOF'
{
  "model": [{"type": "linear", "outputs": 32}, "batch_norm1d", "relu", {"type": "dropout", "p": 0.1},
            {"type": "linear", "outputs": 3}],
  "schedule": "cosine",
  "train": {"batch_size": 16, "patience": 1000}
}
EOF

# await_lines FILE COUNT PROCESS
await_lines() {
  until [[ -e $1 && $(wc -l <"$1") -ge $2 ]]; do
    kill -0 "$3" 2>/dev/null || fail "the run ended too soon: $(cat out)"
    sleep 0.002
  done
}

# same_run A B: the same weights and the same log, but for the times.
same_run() {
  cmp "$1/model.safetensors" "$2/model.safetensors" || fail "$1 and $2 have other weights"
  diff <(sed 's/"seconds.*//' "$1/metrics.jsonl") <(sed 's/"seconds.*//' "$2/metrics.jsonl") || fail "the logs differ"
}

# last KEY FILE: its value in the last line.
last() { tail -n 1 "$2" | sed -E "s/.*\"$1\": ([^,}]*).*/\1/"; }
holds() { awk "BEGIN { exit !($1) }" || fail "not so: $1"; }
