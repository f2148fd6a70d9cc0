# For a NATS cluster of your own. If "secret" of config-store names another Secret, add that here.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: store-credentials
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [store-credentials]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: store-credentials
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: store-credentials}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: stoke-system}
  - {kind: ServiceAccount, name: gateway, namespace: stoke-system}
