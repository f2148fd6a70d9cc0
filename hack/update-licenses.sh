#!/usr/bin/env bash
# Writes the licences and notices of everything that the binaries link into third_party/.
set -euo pipefail
cd "$(dirname "$0")/.."
source hack/lib/common.sh
source hack/lib/packages.sh

require_go
prefix=$(pinned_prefix go-licenses go-licenses=2.0.1)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# collect OS PACKAGES. The platform is fixed so that every machine finds the same imports. go-licenses knows
# the standard library by GOROOT, and fills a good run's log with warnings about assembly files.
collect() {
  GOROOT=$(go env GOROOT) GOOS=$1 GOARCH=amd64 CGO_ENABLED=0 \
    "$prefix/bin/go-licenses" save "$2" --ignore "$(go list -m)" --save_path "$scratch/$1" 2>"$scratch/log" ||
    die "go-licenses failed: $(grep -v -e '\.s$' -e 'non-Go code' "$scratch/log")"
  chmod -R u+w "$scratch/$1"
  cp -R "$scratch/$1/." "$scratch/saved"
}

step "Collecting licences"
collect linux ./cmd/...
# On Windows the command links a little more.
collect windows ./cmd/stoke

# For some licences it copies a module's whole source, which "go build ./..." would then compile.
find "$scratch/saved" -type f \( -name '*.go' -o \
  ! \( -iname '*licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \) -delete
find "$scratch/saved" -type d -empty -delete

rm -rf third_party
mv "$scratch/saved" third_party
chmod -R u=rwX,go=rX third_party
