#!/usr/bin/env bash
# Runs every linter, or the named ones, and fails at the end if any of them found something.
set -euo pipefail
cd "$(dirname "$0")/.."
source hack/lib/common.sh
source hack/lib/packages.sh

readonly LANGUAGES=(shell python javascript go)
readonly PINS=(golangci-lint=2.12.2 shellcheck=0.11.0 ruff=0.16.9 mypy=2.3.0)
readonly LOADERS=pkg/internal/pod/loader

check() {
  step "${1##*/} ${*:2}"
  "$@" || failed="${failed:+$failed, }${1##*/}"
}

lint_shell() { check "$linters/shellcheck" --external-sources .ci/run hack/*.sh hack/lib/*.sh; }

lint_python() {
  check "$linters/ruff" check .
  check "$linters/ruff" format --check .
  check "$linters/mypy" --strict $LOADERS/python
}

lint_javascript() {
  have npm || die "npm is missing: install Node.js 20 or newer"
  npm_ci $LOADERS
  check npm --prefix $LOADERS run lint
}

lint_go() {
  require_go
  share_build_cache_with_ko
  # With -trimpath, a cache that checkouts shared would report the findings of one in another.
  export GOLANGCI_LINT_CACHE=$PWD/.cache/golangci-lint
  check "$linters/golangci-lint" run
}

(($# > 0)) || set -- "${LANGUAGES[@]}"
for language; do
  declare -F "lint_$language" >/dev/null || die "no linter for '$language'; choose from: ${LANGUAGES[*]}"
done

# Called by path: the prefix holds a Python too, which must not shadow the machine's.
linters=$(pinned_prefix lint "${PINS[@]}")/bin
failed=
for language; do "lint_$language"; done
[[ -z $failed ]] || die "these found problems: $failed"
step "The linters found nothing"
