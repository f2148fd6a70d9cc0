# As kubectl prints a Service that is part of the way through a rollout.
apiVersion: v1
kind: List
items:
- apiVersion: serving.knative.dev/v1
  kind: Service
  metadata:
    name: shop
    namespace: retail
    uid: 6f1d0c0e-52c6-4f0b-8a53-0f3a3c1f6a11
    resourceVersion: "4711"
    labels: {team: checkout}
    annotations:
      serving.knative.dev/creator: kubernetes-admin
      kubectl.kubernetes.io/last-applied-configuration: "{}"
  spec:
    template:
      metadata:
        creationTimestamp: null
        labels: {tier: web}
        annotations:
          autoscaling.knative.dev/min-scale: "1"
          autoscaling.knative.dev/maxScale: "8"
          autoscaling.knative.dev/target: "20"
          client.knative.dev/user-image: registry.example.com/shop:2
          prometheus.io/scrape: "true"
      spec:
        containerConcurrency: 50
        timeoutSeconds: 120
        enableServiceLinks: false
        serviceAccountName: shop
        containers:
        - name: user-container
          image: registry.example.com/shop:2
          args: [--verbose]
          ports: [{name: h2c, containerPort: 9000, protocol: TCP}]
          env:
          - {name: MODE, value: live}
          - name: PASSWORD
            valueFrom: {secretKeyRef: {name: db, key: password}}
          readinessProbe:
            successThreshold: 1
            tcpSocket: {port: 0}
          livenessProbe:
            httpGet: {path: /healthz, port: 0}
          resources:
            requests: {cpu: 100m}
          securityContext:
            runAsUser: 1000
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
          - {name: tls, mountPath: /secrets/tls, readOnly: true}
          - {name: scratch, mountPath: /scratch}
        volumes:
        - name: tls
          secret: {secretName: shop-tls}
        - name: scratch
          emptyDir: {}
    traffic:
    - {revisionName: shop-00001, percent: 90, latestRevision: false}
    - {latestRevision: true, percent: 10, tag: next}
  status:
    url: http://shop.retail.example.com
    latestCreatedRevisionName: shop-00002
- apiVersion: serving.knative.dev/v1
  kind: Revision
  metadata:
    name: shop-00001
    namespace: retail
    labels:
      serving.knative.dev/service: shop
      serving.knative.dev/routingState: active
  spec:
    timeoutSeconds: 300
    containers:
    - image: registry.example.com/shop:1
- apiVersion: serving.knative.dev/v1
  kind: Route
  metadata: {name: shop, namespace: retail}
  spec:
    traffic: [{configurationName: shop, percent: 100}]
- apiVersion: serving.knative.dev/v1beta1
  kind: DomainMapping
  metadata: {name: shop.example.org, namespace: retail}
  spec:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: shop}
    tls: {secretName: example-org}
- apiVersion: sources.knative.dev/v1
  kind: PingSource
  metadata: {name: hourly, namespace: retail}
  spec:
    schedule: "0 * * * *"
    timezone: Europe/Berlin
    contentType: application/json
    data: '{"report": "hourly"}'
    sink:
      ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: shop}
      uri: /reports
- apiVersion: sources.knative.dev/v1
  kind: KafkaSource
  metadata: {name: orders, namespace: retail}
  spec:
    bootstrapServers: ["kafka-0.kafka:9093,kafka-1.kafka:9093"]
    topics: [orders, returns]
    consumerGroup: shop
    consumers: 2
    initialOffset: earliest
    ceOverrides: {extensions: {region: north}}
    delivery: {retry: 3, backoffDelay: PT0.5S, backoffPolicy: exponential}
    net:
      sasl:
        enable: true
        user: {secretKeyRef: {name: kafka, key: user}}
        password: {secretKeyRef: {name: kafka, key: password}}
      tls:
        enable: true
        caCert: {secretKeyRef: {name: kafka, key: ca.crt}}
    sink:
      ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: shop}
- apiVersion: sources.knative.dev/v1
  kind: ApiServerSource
  metadata: {name: changes, namespace: retail}
  spec:
    mode: Resource
    serviceAccountName: watcher
    resources:
    - {apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {app: shop}}}
    - {apiVersion: apps/v1, kind: Deployment}
    sink:
      ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: shop}
