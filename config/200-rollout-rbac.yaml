# The controller deletes a candidate's ServerlessService when its rollout is over.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoke-controller-rollouts
  labels:
    app.kubernetes.io/part-of: stoke
    stoke.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [stoke.dev]
    resources: [serverlessservices]
    verbs: [delete]
