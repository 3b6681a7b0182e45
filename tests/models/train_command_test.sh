#!/usr/bin/env bash
# Runs the real `nnc train`: train_command_test.sh PROGRAM SAMPLE_FOLDER
sample=$(realpath "$2")
source "$(dirname "$0")/commands.sh"

# idx FILE FILL SIZES...: an IDX file of u8, with every element equal to the octal FILL.
idx() {
  local size count=1
  printf '%b' "\x00\x00\x08\x0$(($# - 2))" >"$1"
  for size in "${@:3}"; do
    printf '%b' "\x00\x00\x00\x$(printf %02x "$size")" >>"$1"
    count=$((count * size))
  done
  head -c "$count" /dev/zero | tr '\0' "\\$2" >>"$1"
}

# A small, valid data set of SIZE x SIZE images, under each of the usual names.
fresh_data() {
  rm -rf data && mkdir data
  idx data/train-images-idx3-ubyte 1 6 "${1:-8}" "${1:-8}"
  idx data/train-labels.idx1-ubyte 3 6
  idx data/t10k-images-idx3-ubyte 2 4 "${1:-8}" "${1:-8}"
  idx data/t10k-labels-idx1-ubyte 3 4 && gzip data/t10k-labels-idx1-ubyte
}

# Bad flags.
refuses "no command"
refuses "--epoch" train --epoch 1
refuses "--epochs" train --epochs 0
refuses "--epochs" train --epochs 1.5
refuses "--seed" train --seed -1
refuses "--threads" train --threads 0
refuses "--data: it is empty" train --data ""
refuses "no device 'tpu'" train --device tpu
refuses "mlp, cnn, resnet20" train vgg

# Bad data.
refuses "absent: cannot read: No such file" train --data absent
fresh_data
refuses "expected the folder" train --data data/train-images-idx3-ubyte
rm data/t10k-images-idx3-ubyte
refuses "t10k-images-idx3-ubyte[.gz] is missing" train --data data
idx data/t10k-images-idx3-ubyte 2 4 8 9
refuses "has images of 8x8, but data/t10k-images-idx3-ubyte of 8x9" train --data data
idx data/t10k-images-idx3-ubyte 2 5 8 8
refuses "has 5 images, but data/t10k-labels-idx1-ubyte.gz has 4 labels" train --data data
cp data/t10k-labels-idx1-ubyte.gz data/t10k-images-idx3-ubyte
refuses "t10k-images-idx3-ubyte: expected images" train --data data
fresh_data && cp data/train-images-idx3-ubyte data/train-labels.idx1-ubyte
refuses "train-labels.idx1-ubyte: expected labels" train --data data
printf '%b' '\x00\x00\x09\x01\x00\x00\x00\x06\x00\xff\x00\x00\x00\x00' >data/train-labels.idx1-ubyte
idx data/train-images-idx3-ubyte 1 6 8 8
refuses "the label at index 1 is -1" train --data data
fresh_data && head -c 100000 "$sample/train-images-idx3-ubyte.gz" >data/train-images-idx3-ubyte
refuses "train-images-idx3-ubyte: the file is cut off" train --data data
fresh_data 2
refuses "cnn: model[5]: in layer 5: max_pool2d" train --data data

# Bad folders.
fresh_data && touch file
refuses "file/run: cannot write here" train --data data --out file/run
refuses "file: cannot write here" train --data data --out file
mkdir mine
(flock 9 && refuses "mine: holds another run" train --data data --out mine) 9>mine/metrics.jsonl

# A folder whose run was stopped at once is free, and a finished run's is not.
"$nnc" train resnet20 --data data --epochs 1 --out mine >out
grep -q '^Saved mine/model.safetensors$' out || fail "$(cat out)"
cp mine/model.safetensors kept
refuses "mine: holds another run" train mlp --data data --out mine
cmp kept mine/model.safetensors

# Under `bazel run`, paths are the caller's.
BUILD_WORKING_DIRECTORY=$PWD env -C mine "$nnc" train mlp --data data --device reference --threads 1 >out
[[ -s runs/mlp-1/model.safetensors && $(grep -c '^epoch' out) == 3 ]] || fail "$(cat out)"
grep -q $'[\r\e]' out && fail "a progress bar was written to a file"

# The seed settles the result, and the embedded sample is the one in the folder.
"$nnc" train mlp --epochs 1 --seed 7 >out
"$nnc" train mlp --epochs 1 --seed 7 --data "$sample" >out
"$nnc" train mlp --epochs 1 --seed 8 >out
# The files' headers differ, because only the sample has names for its classes.
weights() { tail -c 400000 "runs/mlp-$1/model.safetensors"; }
cmp <(weights 2) <(weights 3)
cmp -s <(weights 2) <(weights 4) && fail "the seed changed nothing"

# With no arguments but --json, the CNN learns the sample.
"$nnc" train --json >out
cmp out runs/cnn-1/metrics.jsonl
number='[0-9]+(\.[0-9]+)?'
line="\{\"epoch\": [123], \"loss\": $number, \"test_loss\": $number, \"test_accuracy\": $number, \"seconds\": $number\}"
[[ $(grep -Ecx "$line" out) == 3 && $(wc -l <out) == 3 ]] || fail "$(cat out)"
tail -n 1 out | awk -F '[:,]' '{ exit !($4 < 0.5 && $8 > 0.82) }' || fail "it did not learn: $(cat out)"
