apiVersion: v1
kind: ServiceAccount
metadata:
  name: gateway
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoke-gateway
  labels:
    app.kubernetes.io/part-of: stoke
rules:
  - apiGroups: [stoke.dev]
    resources: [httptriggers, serverlessservices]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # To tell whose a path is, and whether a caller may call a function by name.
  - apiGroups: [""]
    resources: [namespaces, pods]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stoke-gateway
  labels:
    app.kubernetes.io/part-of: stoke
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stoke-gateway}
subjects:
  - {kind: ServiceAccount, name: gateway, namespace: stoke-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gateway
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gateway-keys]
    verbs: [get]
  # To learn the name of the load balancer, which is a shared host.
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  # To tell a user that the store has no volume.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    resourceNames: [data-store-0]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gateway
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gateway}
subjects:
  - {kind: ServiceAccount, name: gateway, namespace: stoke-system}
