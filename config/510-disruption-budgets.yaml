# A drain takes one pod of each Deployment at a time, and is not held up by a pod that is broken anyway.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: controller
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: stoke
      app.kubernetes.io/component: controller
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: stoke
      app.kubernetes.io/component: gateway
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: webhook
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: stoke
      app.kubernetes.io/component: webhook
