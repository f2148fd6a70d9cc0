# The webhook fills in the rules and the certificate.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: defaulting.webhook.stoke.dev
  labels:
    app.kubernetes.io/part-of: stoke
webhooks:
  - name: defaulting.webhook.stoke.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: webhook, namespace: stoke-system}
    failurePolicy: Fail
    sideEffects: None
    # Only the controller writes a status, and often; it should neither wait for the webhook nor need it.
    matchConditions:
      - name: not-status
        expression: '!has(request.subResource) || request.subResource != "status"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validation.webhook.stoke.dev
  labels:
    app.kubernetes.io/part-of: stoke
webhooks:
  - name: validation.webhook.stoke.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: webhook, namespace: stoke-system}
    failurePolicy: Fail
    sideEffects: None
    matchConditions:
      - name: not-status
        expression: '!has(request.subResource) || request.subResource != "status"'
      # No deletion is ever refused, and a namespace must go even when the webhook is down.
      - name: not-deletion
        expression: request.operation != "DELETE"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: config.webhook.stoke.dev
  labels:
    app.kubernetes.io/part-of: stoke
webhooks:
  - name: config.webhook.stoke.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: webhook, namespace: stoke-system}
    failurePolicy: Fail
    sideEffects: None
    # An outage must not block any other ConfigMap.
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: stoke-system
    objectSelector:
      matchLabels:
        app.kubernetes.io/part-of: stoke
