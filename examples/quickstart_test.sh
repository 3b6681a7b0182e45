#!/usr/bin/env bash
# Runs the README's example, which must learn.
set -euo pipefail
"$1" | awk '{ print } /^test accuracy 0\.[0-9]+$/ && $3 > 0.78 { learned = 1 } END { exit !learned }'
