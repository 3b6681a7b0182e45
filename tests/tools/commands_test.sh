#!/usr/bin/env bash
# Runs the real `nnc dot` and `nnc bench`: commands_test.sh PROGRAM GRAPHVIZ_DOT
set -euo pipefail
nnc=$(realpath "$1")
graphviz=$(realpath "$2")
cd "$TEST_TMPDIR"

# gives STATUS PATTERN ARGUMENTS...: that exit code, and a line that matches, on standard error if it is not 0.
gives() {
  local status=0
  "$nnc" "${@:3}" >out 2>err || status=$?
  if [[ $status != "$1" ]] || ! grep -qE -- "$2" "$([[ $1 == 0 ]] && echo out || echo err)"; then
    echo "nnc ${*:3} gave exit $status, and no '$2' in: $(cat out err)" >&2
    exit 1
  fi
}

draws() {
  gives 0 "$1" dot "${@:2}"
  "$graphviz" -Tsvg out >drawing.svg
}

draws 'f32\[2, 3, 8, 8\]' cnn --input 2,3,8,8
draws 'fused kernel' --input 2,1,8,8 cnn --stage compiled --direction right --theme dark
draws '×3' resnet20 --input 2,1,8,8 --depth 1 --color-by memory
draws 'step 0 · [0-9.]+ (n|µ|m)?s' mlp --input 2,4 --train --stage compiled --color-by time
draws '≤ [0-9]' mlp --input 2,4 --color-by gradient
draws 'in place of b' mlp --input 2,4 --train --stage memory --detail full --focus optimizer --radius 1
cp out first.dot
draws 'penwidth' mlp --input 2,4 --train --stage memory --detail full --focus optimizer --radius 1
cmp out first.dot

cat >pair.json <<'END'
{
  "args": {"width": 4},
  "model": {
    "inputs": [{"name": "words", "shape": [], "dtype": "i64"}, {"name": "target", "shape": ["$width"]}],
    "layers": [
      {"name": "table", "type": "embedding", "from": "words", "count": 9, "width": "$width"},
      {"type": "mse_loss", "from": ["table", "target"]}
    ]
  },
  "optimizer": "adagrad"
}
END
draws 'adagrad' pair.json --train
draws 'f32\[2, 1\]' mlp --arg outputs=1 --input 2,4 --train
gives 0 '^table +embedding +f32\[3, 5\] +45$' dot --arg width=5 pair.json --input 3 --summary

gives 2 'MODEL' dot
gives 2 'pair.json: .*did you mean "width"' dot pair.json --arg with=5
gives 2 'mlp, cnn, resnet20' dot vgg
gives 2 '--stage' dot mlp --stage polish
gives 2 '--depth' dot mlp --depth -1
gives 2 '--input' dot mlp --input 2,0
gives 2 'expected floats' dot cnn --input 2,4
gives 2 "called 'nowhere'" dot mlp --input 2,4 --focus nowhere
gives 2 'needs --stage compiled' dot mlp --input 2,4 --color-by time

fields='"step_ms":[0-9.]+,"first_step_s":[0-9.]+,"peak_rss_mib":[0-9]+,"first_loss":2\.3.*"last_loss":2\.[01]'
for mode in compile eager; do
  gives 0 "\"peer\":\"nnc $mode\".*($fields)" bench mlp-small --mode $mode --seconds 0 --threads 1 --json
done
# Several workloads run in processes of their own.
gives 0 '^mlp-small +nnc compile' bench mlp-small mlp-small --seconds 0 --threads 1
[[ $(wc -l <out) == 3 ]]
gives 0 'backward 0 +matmul' bench mlp-small --profile --seconds 0 --threads 1
gives 0 'steps over an arena' bench mlp-small --plan --threads 1

gives 0 '"trial": "infer-cnn".*"p999_us": [0-9]' bench infer-cnn --seconds 0 --threads 1 --json

gives 2 'separate runs' bench infer-cnn cnn
gives 2 'mlp-wide' bench vgg
gives 2 '--seconds' bench mlp-small --seconds nan
gives 2 'no plan' bench mlp-small --mode eager --profile
gives 2 '--peers' bench --rounds 2
