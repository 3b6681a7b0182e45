#!/usr/bin/env bash
# Runs the README's example, which must learn.
set -euo pipefail
if [[ $(<README.md) != *"$(<examples/quickstart.cc)"* ]]; then
  echo "README.md does not show examples/quickstart.cc as it is" >&2
  exit 1
fi
"$1" | awk '{ print } /^test accuracy 0\.[0-9]+$/ && $3 > 0.78 { learned = 1 } END { exit !learned }'
