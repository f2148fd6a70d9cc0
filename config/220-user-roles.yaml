apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoke-view
  labels:
    app.kubernetes.io/part-of: stoke
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [stoke.dev]
    resources: [canaries, environments, functions, httptriggers, serverlessservices, timetriggers]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoke-edit
  labels:
    app.kubernetes.io/part-of: stoke
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
# No status: gateways take routes from it, so its writer could take another namespace's host.
rules:
  - apiGroups: [stoke.dev]
    resources: [canaries, environments, functions, httptriggers, serverlessservices, timetriggers]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# What "stoke invoke" needs. It reaches every namespace's functions, so nobody has it until it is bound.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stoke-invoke
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
