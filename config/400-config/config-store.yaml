apiVersion: v1
kind: ConfigMap
metadata:
  name: config-store
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
  annotations:
    knative.dev/example-checksum: "4393c399"
data:
  _example: |
    # This key is only documentation. To change a value, copy its line up into data.

    # A NATS cluster of your own, with JetStream, in place of the StatefulSet "store". Separate the
    # addresses of its servers by commas. Nothing is moved there: deploy stored code again.
    url: ""

    # The Secret of this namespace with that cluster's credentials: username and password, token or
    # creds, and ca.crt, tls.crt and tls.key. Stoke may read the one named store-credentials.
    secret: ""

    # How many of that cluster's servers keep each namespace's data.
    replicas: "1"

    # How much code each namespace may have in the store, as it is packed.
    code-bytes: "2Gi"

    # How much stored code each warm pod unpacks ahead of a claim, for the functions of its
    # Environment that were last woken. It takes that much of the node's disk. 0 turns it off.
    prefetch-bytes: "128Mi"

    # How much each namespace may have of async calls, their results and dead letters. Beyond it,
    # new calls are refused with a 429, and nothing is dropped.
    call-bytes: "1Gi"

    # How long what functions print is kept, in whole days or as in 36h.
    log-retention: "7d"

    # How much of that each namespace may have in the store. Beyond it, the functions that have the
    # most lose their oldest lines. 0 keeps no logs, and removes those that are there.
    log-bytes: "256Mi"

    # How much all namespaces together may have, so that logs leave room for code. Beyond it, the
    # namespaces that have the most lose their oldest lines.
    total-log-bytes: "4Gi"
