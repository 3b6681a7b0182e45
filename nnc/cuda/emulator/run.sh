#!/usr/bin/env bash
# run.sh EMULATOR PROGRAM [ARGUMENT...] runs a test program with the emulator as its GPU.
set -euo pipefail

export NNC_CUDA_BACKEND=$PWD/$1 NNC_REQUIRE_GPU=1 TMPDIR=$TEST_TMPDIR
exec "${@:2}"
