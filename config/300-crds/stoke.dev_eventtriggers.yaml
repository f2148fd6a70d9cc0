---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: eventtriggers.stoke.dev
spec:
  group: stoke.dev
  names:
    categories:
    - stoke
    kind: EventTrigger
    listKind: EventTriggerList
    plural: eventtriggers
    shortNames:
    - stevent
    singular: eventtrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.source
      name: Source
      type: string
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .spec.suspend
      name: Suspend
      type: boolean
    - jsonPath: .status.lag
      name: Lag
      type: integer
    - jsonPath: .status.lastDeliveryTime
      name: Last Delivery
      type: date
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
          EventTrigger calls a Function or ServerlessService with each message of a broker, or with each change
          of Kubernetes objects. No message is acknowledged until it has succeeded or is a dead letter.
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
              batch:
                description: Batch puts several events in one call.
                properties:
                  size:
                    description: |-
                      Size is the most events in a call. The default is 1. With more, every call has CloudEvents' JSON batch
                      format.
                    format: int32
                    type: integer
                  window:
                    description: Window is how long an event waits for its batch to
                      fill. The default is 0s.
                    type: string
                type: object
              deadLetter:
                description: DeadLetter is where an event goes that has failed for
                  good. By default that is the store.
                properties:
                  topic:
                    description: Topic is a Kafka topic, a NATS subject, a Redis stream
                      or list, or the name of a RabbitMQ or SQS queue.
                    type: string
                type: object
              filter:
                description: |-
                  Filter is a CEL expression over data, body, key, headers and ce. An event for which it is false is
                  acknowledged with no call, and one for which it fails becomes a dead letter.
                type: string
              headers:
                additionalProperties:
                  type: string
                description: |-
                  Headers are added to each request, in place of any of the message's with the same name. Content-Type
                  is one that may be set.
                type: object
              maxInFlight:
                description: MaxInFlight is how many calls may run at once. The default
                  is 100.
                format: int32
                type: integer
              ordering:
                description: |-
                  Ordering is Key, the default, which delivers the events of one key in order and different keys side
                  by side, or None.
                enum:
                - Key
                - None
                type: string
              path:
                description: Path is that of each POST, and may have a query. The
                  default is /.
                type: string
              reply:
                description: Reply is where the body of each successful reply is published.
                  By default it is dropped.
                properties:
                  topic:
                    description: Topic is a Kafka topic, a NATS subject, a Redis stream
                      or list, or the name of a RabbitMQ or SQS queue.
                    type: string
                type: object
              retry:
                description: Retry says when an event that has failed is delivered
                  again.
                properties:
                  attempts:
                    description: Attempts is the most that are made, including the
                      first. The default is 5.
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
              serviceAccountName:
                description: |-
                  ServiceAccountName gives a watch its rights, and SQS its cloud identity. The default is the
                  namespace's account "default".
                type: string
              source:
                description: Source is where the events come from.
                properties:
                  kafka:
                    description: Kafka reads topics as a consumer group.
                    properties:
                      brokers:
                        description: Brokers are each a host and a port. The Secret's
                          key url may have them instead, with commas.
                        items:
                          type: string
                        type: array
                      group:
                        description: Group is the consumer group. The default is stoke_<namespace>_<name>.
                        type: string
                      sasl:
                        description: SASL is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
                          It must be set if the Secret has a password.
                        enum:
                        - ""
                        - PLAIN
                        - SCRAM-SHA-256
                        - SCRAM-SHA-512
                        type: string
                      secretRef:
                        description: SecretRef names a Secret with any of username,
                          password, url, ca.crt, tls.crt and tls.key.
                        properties:
                          name:
                            default: ""
                            description: |-
                              Name of the referent.
                              This field is effectively required, but due to backwards compatibility is
                              allowed to be empty. Instances of this type with an empty value here are
                              almost certainly wrong.
                              More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      start:
                        description: Start is Latest, the default, or Earliest. It
                          counts only where the group has no offset.
                        enum:
                        - Latest
                        - Earliest
                        type: string
                      tls:
                        description: TLS turns on TLS, as a certificate in the Secret
                          also does.
                        type: boolean
                      topics:
                        description: Topics must exist.
                        items:
                          type: string
                        type: array
                    required:
                    - topics
                    type: object
                  kubernetes:
                    description: Kubernetes watches objects of the trigger's namespace.
                    properties:
                      apiVersion:
                        description: APIVersion is the objects' group and version.
                          The default is v1.
                        type: string
                      kind:
                        description: Kind is the objects', and must be one that has
                          namespaces.
                        type: string
                      selector:
                        description: Selector chooses objects by their labels. The
                          default is all of them.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                    required:
                    - kind
                    type: object
                  nats:
                    description: NATS reads a JetStream stream through a durable consumer.
                    properties:
                      consumer:
                        description: Consumer is made if it does not exist. The default
                          is stoke_<namespace>_<name>.
                        type: string
                      secretRef:
                        description: |-
                          SecretRef names a Secret with any of username, password, token, url, ca.crt, tls.crt and tls.key. The
                          token may be the text of a .creds file.
                        properties:
                          name:
                            default: ""
                            description: |-
                              Name of the referent.
                              This field is effectively required, but due to backwards compatibility is
                              allowed to be empty. Instances of this type with an empty value here are
                              almost certainly wrong.
                              More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      start:
                        description: Start is Latest, the default, or Earliest. It
                          counts only when the consumer is made.
                        enum:
                        - Latest
                        - Earliest
                        type: string
                      stream:
                        description: Stream must exist. The default is the one that
                          holds the first subject.
                        type: string
                      subjects:
                        description: Subjects may have wildcards. The default is the
                          whole stream.
                        items:
                          type: string
                        type: array
                      url:
                        description: |-
                          URL starts with nats:// or tls://, and may list several servers with commas. The Secret may have it
                          instead.
                        type: string
                    type: object
                  rabbitmq:
                    description: RabbitMQ consumes a queue.
                    properties:
                      queue:
                        description: Queue must exist.
                        type: string
                      secretRef:
                        description: SecretRef names a Secret with any of username,
                          password, url, ca.crt, tls.crt and tls.key.
                        properties:
                          name:
                            default: ""
                            description: |-
                              Name of the referent.
                              This field is effectively required, but due to backwards compatibility is
                              allowed to be empty. Instances of this type with an empty value here are
                              almost certainly wrong.
                              More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      url:
                        description: URL starts with amqp:// or amqps://, and may
                          end with a virtual host. The Secret may have it instead.
                        type: string
                    required:
                    - queue
                    type: object
                  redis:
                    description: Redis reads a stream as a consumer group, or takes
                      from a list. It works with Valkey too.
                    properties:
                      address:
                        description: |-
                          Address is a host and a port, or a URL that starts with redis:// or, for TLS, rediss://. The Secret's
                          key url may have it instead.
                        type: string
                      group:
                        description: Group is the consumer group. The default is stoke_<namespace>_<name>,
                          and for a list stoke.
                        type: string
                      list:
                        description: List is the key of a list, whose items are taken
                          from the left.
                        type: string
                      secretRef:
                        description: SecretRef names a Secret with any of username,
                          password, url, ca.crt, tls.crt and tls.key.
                        properties:
                          name:
                            default: ""
                            description: |-
                              Name of the referent.
                              This field is effectively required, but due to backwards compatibility is
                              allowed to be empty. Instances of this type with an empty value here are
                              almost certainly wrong.
                              More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      start:
                        description: Start is Latest, the default, or Earliest. It
                          counts only when a stream's group is made.
                        enum:
                        - Latest
                        - Earliest
                        type: string
                      stream:
                        description: Stream is the key of a stream, which is made
                          if it does not exist.
                        type: string
                    type: object
                  sqs:
                    description: SQS receives from an Amazon SQS queue.
                    properties:
                      endpoint:
                        description: Endpoint is where requests go. The default is
                          the host of queueURL.
                        type: string
                      queueURL:
                        description: QueueURL is that of a standard or a FIFO queue.
                        type: string
                      region:
                        description: Region is the queue's. The default is the one
                          in queueURL.
                        type: string
                      secretRef:
                        description: |-
                          SecretRef names a Secret with an access key's ID as username and its secret as password, and perhaps a
                          session's token and ca.crt. Without a key, the service account's cloud identity is used.
                        properties:
                          name:
                            default: ""
                            description: |-
                              Name of the referent.
                              This field is effectively required, but due to backwards compatibility is
                              allowed to be empty. Instances of this type with an empty value here are
                              almost certainly wrong.
                              More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                    required:
                    - queueURL
                    type: object
                type: object
              suspend:
                description: Suspend delivers no more events. They wait in the source.
                type: boolean
              target:
                description: Target is what is called.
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
            required:
            - source
            - target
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
              lag:
                description: Lag is how many messages have not been acknowledged.
                  It is absent while the source cannot be asked.
                format: int64
                type: integer
              lastDeadLetter:
                description: LastDeadLetter is the last event that failed for good.
                properties:
                  message:
                    description: Message says why.
                    type: string
                  time:
                    description: Time is when it was set aside.
                    format: date-time
                    type: string
                required:
                - message
                - time
                type: object
              lastDeliveryTime:
                description: LastDeliveryTime is when an event last succeeded.
                format: date-time
                type: string
              observedGeneration:
                description: |-
                  ObservedGeneration is the 'Generation' of the Service that
                  was last processed by the controller.
                format: int64
                type: integer
              source:
                description: Source is the kind of source, and what is read from it.
                type: string
              sourceDigest:
                description: SourceDigest identifies the source that startTime is
                  for.
                type: string
              startTime:
                description: 'StartTime is when the trigger began to name its present
                  source. "start: Latest" counts from then.'
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
