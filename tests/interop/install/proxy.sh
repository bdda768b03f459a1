#!/usr/bin/env bash
# A forward proxy, and a tool to make certificates for the targets behind it.
set -euo pipefail
# shellcheck source=tests/interop/common.sh
source "$(dirname "$0")/../common.sh"

# Unlike `tinyproxy`, this package starts no service.
apt_install tinyproxy-bin openssl
