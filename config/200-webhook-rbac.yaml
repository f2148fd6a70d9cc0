apiVersion: v1
kind: ServiceAccount
metadata:
  name: webhook
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stoke-webhook
  labels:
    app.kubernetes.io/part-of: stoke
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [defaulting.webhook.stoke.dev, validation.webhook.stoke.dev, config.webhook.stoke.dev]
    verbs: [update]
  # The namespace is made the owner of the webhook configurations, so they go when it does. A ticket
  # has the UID of the user's namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # To learn whether a user may have the ticket of a TicketRequest.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Some clusters ask these two of whoever sets an owner.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [defaulting.webhook.stoke.dev, validation.webhook.stoke.dev, config.webhook.stoke.dev]
    verbs: [delete]
  - apiGroups: [""]
    resources: [namespaces/finalizers]
    resourceNames: [stoke-system]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stoke-webhook
  labels:
    app.kubernetes.io/part-of: stoke
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stoke-webhook}
subjects:
  - {kind: ServiceAccount, name: webhook, namespace: stoke-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: webhook
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [webhook-certs]
    verbs: [list, watch, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [webhook-keys]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: webhook
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: webhook}
subjects:
  - {kind: ServiceAccount, name: webhook, namespace: stoke-system}
