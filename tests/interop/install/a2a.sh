#!/usr/bin/env bash
# The A2A SDKs for Python and JavaScript.
set -euo pipefail
# shellcheck source=tests/interop/common.sh
source "$(dirname "$0")/../common.sh"

pip_install a2a-sdk_1_4 "$interop/python/sdk_1_4/requirements.txt"
pip_install a2a-sdk_0_3 "$interop/python/sdk_0_3/requirements.txt"
npm_install a2a-js "$interop/node/a2a"
