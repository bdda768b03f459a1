#!/usr/bin/env bash
# Redis, and a tool to make its certificate.
set -euo pipefail
# shellcheck source=tests/interop/common.sh
source "$(dirname "$0")/../common.sh"

apt_install redis-server openssl
