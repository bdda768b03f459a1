#!/usr/bin/env bash
# A Kubernetes API server with its store, kubectl and Helm.
set -euo pipefail
# shellcheck source=tests/interop/common.sh
source "$(dirname "$0")/../common.sh"

conda_install kubernetes etcd 'kubernetes-server=1.34' 'kubernetes-client=1.34' kubernetes-helm
