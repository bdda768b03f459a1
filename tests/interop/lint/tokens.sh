#!/usr/bin/env bash
# Lints and type-checks the token peers.
set -euo pipefail
# shellcheck source=tests/interop/common.sh
source "$(dirname "$0")/../common.sh"

cd "$interop/node/oidc"
node_modules/.bin/tsc
node_modules/.bin/eslint --max-warnings 0

cd "$interop/pyjwt"
"$cache/pyjwt/bin/ruff" check
"$cache/pyjwt/bin/ruff" format --check
"$cache/pyjwt/bin/mypy" --strict peer.py
