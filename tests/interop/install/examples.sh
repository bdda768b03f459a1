#!/usr/bin/env bash
# What the example agents need, from their own lists, and the programs in their manual.
set -euo pipefail
# shellcheck source=tests/interop/common.sh
source "$(dirname "$0")/../common.sh"

apt_install curl jq
pip_install example-python "$interop/../../examples/python/requirements.txt"
npm_install example-typescript "$interop/../../examples/typescript"
