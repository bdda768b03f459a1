#!/usr/bin/env bash
# Lints and type-checks the A2A peers.
set -euo pipefail
# shellcheck source=tests/interop/common.sh
source "$(dirname "$0")/../common.sh"

cd "$interop/node/a2a"
node_modules/.bin/tsc
node_modules/.bin/eslint --max-warnings 0

cd "$interop/python"
pip_install a2a-lint lint-requirements.txt
"$cache/a2a-lint/bin/ruff" check
"$cache/a2a-lint/bin/ruff" format --check
for sdk in sdk_1_4 sdk_0_3; do
    "$cache/a2a-lint/bin/mypy" --cache-dir "$cache/a2a-lint/$sdk" \
        --python-executable "$cache/a2a-$sdk/bin/python" --package "$sdk"
done
