#!/usr/bin/env bash
# Measures Stoke on the cluster of hack/up.sh. Arguments go to test/benchmark.
set -euo pipefail
cd "$(dirname "$0")/.."
source hack/lib/common.sh
source hack/lib/packages.sh
source hack/lib/cluster-env.sh
source hack/lib/images.sh
source hack/lib/test-tools.sh

# From conda-forge, because Debian's package would also start a server on this machine.
push_nginx() {
  local nginx
  nginx=$(pinned_prefix nginx nginx=1.31.1)/sbin/nginx
  push_interpreter nginx nginx "$nginx"
}

use_cluster
cluster_answers || die "the cluster is not running, or is another user's: start it with sudo hack/up.sh"
require_go
have wrk || apt_install wrk
push_missing_images nginx
use_app_tools

share_build_cache_with_ko
go run ./test/benchmark "$@"
