#!/usr/bin/env bash
# Lints and type-checks the benchmarks' peer.
set -euo pipefail
# shellcheck source=tests/interop/common.sh
source "$(dirname "$0")/../common.sh"

cd "$interop/../../bench/peers/node"
npm_install fast-jwt .
node_modules/.bin/tsc
node_modules/.bin/eslint --max-warnings 0
