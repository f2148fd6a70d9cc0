metadata:
  labels:
    stoke.dev/function: hello
    stoke.dev/role: workload
  name: hello
  namespace: team
  ownerReferences:
  - apiVersion: stoke.dev/v1
    blockOwnerDeletion: true
    controller: true
    kind: Function
    name: hello
    uid: hello-uid
spec:
  maxReplicas: 100
  metrics:
  - containerResource:
      container: function
      name: cpu
      target:
        averageUtilization: 70
        type: Utilization
    type: ContainerResource
  minReplicas: 2
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: hello
status:
  currentMetrics: null
  desiredReplicas: 0
