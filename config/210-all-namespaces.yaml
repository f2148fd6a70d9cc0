# A narrow install leaves out this binding, and binds the role in each namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stoke-controller-all-namespaces
  labels:
    app.kubernetes.io/part-of: stoke
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stoke-controller-namespaced}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: stoke-system}
