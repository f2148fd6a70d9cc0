#!/usr/bin/env bash
# Regenerates deep copies, clients, injection, CRD schemas, the _example checksums, docs/api.md, the schemas for
# editors and third_party/.
set -euo pipefail
cd "$(dirname "$0")/.."

# ko's settings, so that the generators and the images share one build cache.
export CGO_ENABLED=0 GOFLAGS="${GOFLAGS:-$(go env GOFLAGS)} -trimpath"
export GOBIN=$PWD/.cache/bin
export PATH=$GOBIN:$PATH

readonly API=stoke.dev/stoke/pkg/apis/stoke/v1 DUCKS=stoke.dev/stoke/pkg/apis/duck/v1 CLIENT=stoke.dev/stoke/pkg/client
readonly HEADER=(--go-header-file /dev/null)

go -C hack/tools install tool

echo "Generating deep copies and clients"
rm -rf pkg/client
deepcopy-gen "${HEADER[@]}" --output-file zz_generated.deepcopy.go $API $DUCKS
client-gen "${HEADER[@]}" --clientset-name versioned --input-base "" --input $API \
  --output-dir pkg/client/clientset --output-pkg $CLIENT/clientset
lister-gen "${HEADER[@]}" --output-dir pkg/client/listers --output-pkg $CLIENT/listers $API
informer-gen "${HEADER[@]}" --versioned-clientset-package $CLIENT/clientset/versioned --listers-package $CLIENT/listers \
  --output-dir pkg/client/informers --output-pkg $CLIENT/informers $API
injection-gen "${HEADER[@]}" --input-dirs $API,$DUCKS --versioned-clientset-package $CLIENT/clientset/versioned \
  --external-versions-informers-package $CLIENT/informers/externalversions --listers-package $CLIENT/listers \
  --output-dir pkg/client/injection --output-package $CLIENT/injection

echo "Generating CRDs and checksums"
rm -rf config/300-crds
controller-gen crd paths=$API output:dir=config/300-crds
hash-gen config/400-config/*.yaml

echo "Generating the API reference"
go run ./hack/apidocs pkg/apis/stoke/v1 >docs/api.md

echo "Generating the schemas for editors"
go run ./hack/schema config/300-crds/stoke.dev_{environments,eventtriggers,functions,httptriggers,timetriggers}.yaml >pkg/cli/internal/settings/zz_generated.specs.json

hack/update-licenses.sh
