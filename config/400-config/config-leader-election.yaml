apiVersion: v1
kind: ConfigMap
metadata:
  name: config-leader-election
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
  annotations:
    knative.dev/example-checksum: "ff7b64da"
data:
  lease-duration: "15s"
  renew-deadline: "10s"
  retry-period: "1s"
  _example: |
    # This key is only documentation. To change a value, copy its line up into data.

    # A controller that crashes pauses cold starts for the lease's duration and up to five retry
    # periods. An edit needs a restart.
    lease-duration: "15s"
    renew-deadline: "10s"
    retry-period: "1s"

    # The number of parts, at most 10, into which objects are split. The controller's replicas
    # share them. Scale the controller to zero before changing it.
    buckets: "1"
