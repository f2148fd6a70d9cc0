# Every function depends on Stoke's own pods, so no function's pod may preempt them.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
# The highest that is not kept for Kubernetes itself.
value: 1000000000
description: Stoke's controllers, gateways and webhooks.
