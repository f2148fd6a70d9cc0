---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: serverlessservices.stoke.dev
spec:
  group: stoke.dev
  names:
    categories:
    - stoke
    kind: ServerlessService
    listKind: ServerlessServiceList
    plural: serverlessservices
    shortNames:
    - stsvc
    singular: serverlessservice
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: |-
          ServerlessService is a stable address for a set of pods, which may be empty. Each Function owns one
          of its own name, and one for its candidate during a gradual release.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is what the user asks for.
            properties:
              async:
                description: Async says how async calls are run and kept. Like scaling,
                  it is no part of a Function's revision.
                properties:
                  keepResults:
                    description: |-
                      KeepResults is how long a call that has succeeded is kept, with its reply. The default is 24h. Dead
                      letters are kept for 14 days.
                    type: string
                  maxAge:
                    description: |-
                      MaxAge is how long after it was due a call may still start an attempt. It then becomes a dead letter. The
                      default is 24h.
                    type: string
                  maxInFlight:
                    description: MaxInFlight is how many async calls may run at once,
                      on all pods together. The default is 100.
                    format: int32
                    type: integer
                  onFailure:
                    description: OnFailure is called asynchronously with the last
                      reply of each call that becomes a dead letter.
                    properties:
                      kind:
                        description: Kind is Function, the default, or ServerlessService.
                        enum:
                        - Function
                        - ServerlessService
                        type: string
                      name:
                        description: Name is the object's name.
                        type: string
                    required:
                    - name
                    type: object
                  onSuccess:
                    description: OnSuccess is called asynchronously with the reply
                      of each call that succeeds.
                    properties:
                      kind:
                        description: Kind is Function, the default, or ServerlessService.
                        enum:
                        - Function
                        - ServerlessService
                        type: string
                      name:
                        description: Name is the object's name.
                        type: string
                    required:
                    - name
                    type: object
                  retry:
                    description: Retry says when a call that has failed is made again.
                    properties:
                      attempts:
                        description: Attempts is the most that are made, including
                          the first. The default is 5.
                        format: int32
                        type: integer
                      backoff:
                        description: |-
                          Backoff is the pause after the first attempt. It doubles after each further one, and up to a tenth is
                          added at random. The default is 1s.
                        type: string
                      maxBackoff:
                        description: MaxBackoff is where the doubling stops. The default
                          is 5m, or backoff if that is longer.
                        type: string
                    type: object
                type: object
              fission:
                description: |-
                  Fission is set on a Function's service while its pods may be of the fission runtime. Gateways then
                  refuse the paths at which such a pod loads code.
                properties:
                  generation:
                    description: Generation is the Function's. It stands in for its
                      resourceVersion, which changes with every pod.
                    format: int64
                    type: integer
                  standby:
                    description: |-
                      Standby says that a revision of another runtime serves. Otherwise gateways give calls the path and
                      the headers that Fission's router would.
                    type: boolean
                required:
                - generation
                type: object
              hosts:
                description: |-
                  Hosts are further values of the Host header by which gateways know the service, so that an Ingress
                  can point at its Service. Each belongs to the ServerlessService that used it first.
                items:
                  type: string
                type: array
              mode:
                description: |-
                  Mode says where the public Service sends its traffic: Proxy, the default, is through the gateways,
                  and Serve is straight to the pods.
                enum:
                - Proxy
                - Serve
                type: string
              podProfile:
                description: PodProfile is set on a Function's service. For any other,
                  it is read from the workload's pod template.
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are the pods'.
                    type: object
                  port:
                    description: Port is the number of the port that takes calls,
                      if that is known.
                    format: int32
                    type: integer
                  portName:
                    description: PortName is the name of that port, if it has one.
                    type: string
                type: object
              protocol:
                description: 'Protocol is what the pods speak: http1, the default,
                  or h2c, which gRPC needs.'
                enum:
                - http1
                - h2c
                type: string
              scaleTargetRef:
                description: ScaleTargetRef names the workload whose replicas follow
                  the requests.
                properties:
                  apiVersion:
                    description: APIVersion is the workload's. The default is apps/v1.
                    type: string
                  kind:
                    description: Kind is any that has spec.replicas, spec.selector
                      and a /scale subresource. The default is Deployment.
                    type: string
                  name:
                    description: Name is the workload's.
                    type: string
                required:
                - name
                type: object
              scaling:
                description: Scaling bounds and tunes the number of pods.
                properties:
                  idleTimeout:
                    description: IdleTimeout is how long after the last request the
                      last pod goes. The default is 2m.
                    type: string
                  initialPods:
                    description: InitialPods are started to prove new code; 0 skips
                      the proof. The default is 1.
                    format: int32
                    type: integer
                  maxPods:
                    description: |-
                      MaxPods is the most pods of one version, not counting those that drain. The default is 100 for a
                      Function, and 1 for a workload of your own.
                    format: int32
                    type: integer
                  maxRequestsPerPod:
                    description: MaxRequestsPerPod is a hard limit on the requests
                      in flight in a pod. The default, 0, is no limit.
                    format: int32
                    type: integer
                  minPods:
                    description: MinPods always run. The default is 0.
                    format: int32
                    type: integer
                  queueDepth:
                    description: |-
                      QueueDepth is how many requests may wait for a pod in one gateway; more are refused with a 503.
                      The default is 1000.
                    format: int32
                    type: integer
                  retainPods:
                    description: RetainPods are kept when idle, once demand has started
                      them. The default is 0.
                    format: int32
                    type: integer
                  targetCPUPercent:
                    description: |-
                      TargetCPUPercent scales a Function by a HorizontalPodAutoscaler instead of by requests, aiming for
                      this share of its CPU request. It needs the deployment or container executor, and minPods of at least 1.
                    format: int32
                    type: integer
                  targetRequestsPerPod:
                    description: |-
                      TargetRequestsPerPod is the number of requests in flight in a pod that the scaler aims for.
                      The default is 10.
                    format: int32
                    type: integer
                type: object
              selector:
                additionalProperties:
                  type: string
                description: |-
                  Selector picks the pods by their labels, in place of the workload's own selector. With no
                  scaleTargetRef, Stoke changes their number only for a Function.
                type: object
              split:
                description: Split is set on a Function's service while a candidate
                  gets a share of its calls.
                properties:
                  percent:
                    description: Percent is the share.
                    format: int32
                    type: integer
                  service:
                    description: Service names that ServerlessService.
                    type: string
                  stepKey:
                    description: StepKey is the key under which gateways count how
                      those calls end.
                    type: string
                required:
                - percent
                - service
                type: object
              startTimeout:
                description: |-
                  StartTimeout is how long a request may wait for a pod, and how long code may take to load.
                  The default is 2m.
                type: string
              targetPort:
                anyOf:
                - type: integer
                - type: string
                description: TargetPort is the number or name of the pods' HTTP port.
                  The default is 8080.
                x-kubernetes-int-or-string: true
              timeout:
                description: |-
                  Timeout is how long a pod may take to start its reply; a stream lives on. It is also how long
                  a pod that is removed may work after its last reply. The default is 60s.
                type: string
            type: object
          status:
            description: Status is what Stoke has observed.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: |-
                  Annotations is additional Status fields for the Resource to save some
                  additional State as well as convey more information to the user. This is
                  roughly akin to Annotations on any k8s resource, just the reconciler conveying
                  richer information outwards.
                type: object
              clusterIP:
                description: ClusterIP is the public Service's address.
                type: string
              conditions:
                description: Conditions the latest available observations of a resource's
                  current state.
                items:
                  description: |-
                    Condition defines a readiness condition for a Knative resource.
                    See: https://github.com/kubernetes/community/blob/master/contributors/devel/sig-architecture/api-conventions.md#typical-status-properties
                  properties:
                    lastTransitionTime:
                      description: |-
                        LastTransitionTime is the last time the condition transitioned from one status to another.
                        We use VolatileTime in place of metav1.Time to exclude this from creating equality.Semantic
                        differences (all other things held constant).
                      type: string
                    message:
                      description: A human readable message indicating details about
                        the transition.
                      type: string
                    reason:
                      description: The reason for the condition's last transition.
                      type: string
                    severity:
                      description: |-
                        Severity with which to treat failures of this type of condition.
                        When this is not specified, it defaults to Error.
                      type: string
                    status:
                      description: Status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: Type of condition.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              hosts:
                description: Hosts are those of the spec that belong to this service.
                items:
                  type: string
                type: array
              limits:
                description: Limits are the spec's timeouts and scaling, with the
                  cluster's defaults filled in.
                properties:
                  idleTimeout:
                    description: IdleTimeout is how long after the last request the
                      last pod goes.
                    type: string
                  initialPods:
                    description: InitialPods are started to prove new code.
                    format: int32
                    type: integer
                  maxPods:
                    description: MaxPods is the most pods of one version.
                    format: int32
                    type: integer
                  maxRequestsPerPod:
                    description: MaxRequestsPerPod is the hard limit; 0 is none.
                    format: int32
                    type: integer
                  minPods:
                    description: MinPods always run.
                    format: int32
                    type: integer
                  queueDepth:
                    description: QueueDepth is how many requests may wait in one gateway.
                    format: int32
                    type: integer
                  retainPods:
                    description: RetainPods are kept when idle.
                    format: int32
                    type: integer
                  scaleDownWindow:
                    description: ScaleDownWindow is how long demand must stay low
                      before pods go.
                    type: string
                  startTimeout:
                    description: StartTimeout is how long a request may wait for a
                      pod.
                    type: string
                  targetRequestsPerPod:
                    description: TargetRequestsPerPod is what the scaler aims for.
                    format: int32
                    type: integer
                  timeout:
                    description: Timeout is how long a pod may take to start its reply,
                      and to work after its last one.
                    type: string
                required:
                - idleTimeout
                - initialPods
                - maxPods
                - maxRequestsPerPod
                - minPods
                - queueDepth
                - retainPods
                - scaleDownWindow
                - startTimeout
                - targetRequestsPerPod
                - timeout
                type: object
              mode:
                description: Mode is the one in force. No ready pod forces Proxy,
                  and no ready gateway may force Serve.
                enum:
                - Proxy
                - Serve
                type: string
              observedGeneration:
                description: |-
                  ObservedGeneration is the 'Generation' of the Service that
                  was last processed by the controller.
                format: int64
                type: integer
              podProfile:
                description: PodProfile describes the pods, whether there are any
                  or not.
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels are the pods'.
                    type: object
                  port:
                    description: Port is the number of the port that takes calls,
                      if that is known.
                    format: int32
                    type: integer
                  portName:
                    description: PortName is the name of that port, if it has one.
                    type: string
                type: object
              pods:
                description: Pods is the number of pods that take requests.
                format: int32
                type: integer
              privateServiceName:
                description: PrivateServiceName names the headless Service that selects
                  the pods.
                type: string
              url:
                description: URL reaches the pods from inside the cluster.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
