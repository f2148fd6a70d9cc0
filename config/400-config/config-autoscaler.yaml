apiVersion: v1
kind: ConfigMap
metadata:
  name: config-autoscaler
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
  annotations:
    knative.dev/example-checksum: "5e0510a0"
data:
  _example: |
    # This key is only documentation. To change a value, copy its line up into data.

    # How long after its last request a function's last pod goes.
    idle-timeout: "2m"

    # How long demand must stay low before the other pods go. A shorter idle timeout shortens it.
    scale-down-window: "30s"

    # The time between the rollouts of Deployments, when one Secret, ConfigMap
    # or image replaces the pods of many functions.
    rollout-interval: "500ms"

    # The pods that are started to prove new code; 0 skips the proof.
    initial-pods: "1"

    # The most pods of one function.
    max-pods: "100"

    # The requests in flight in each pod that the scaler aims for.
    target-requests-per-pod: "10"

    # The requests for one function that may wait in each gateway; more get a 503.
    queue-depth: "1000"
