# The controller and the webhook fill these in. Applying them again keeps their data.
apiVersion: v1
kind: Secret
metadata:
  name: controller-keys
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
---
apiVersion: v1
kind: Secret
metadata:
  name: gateway-keys
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
---
apiVersion: v1
kind: Secret
metadata:
  name: webhook-certs
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
---
apiVersion: v1
kind: Secret
metadata:
  name: store-keys
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
---
apiVersion: v1
kind: Secret
metadata:
  name: webhook-keys
  namespace: stoke-system
  labels:
    app.kubernetes.io/part-of: stoke
