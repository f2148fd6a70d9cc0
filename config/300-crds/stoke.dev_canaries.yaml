---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: canaries.stoke.dev
spec:
  group: stoke.dev
  names:
    categories:
    - stoke
    kind: Canary
    listKind: CanaryList
    plural: canaries
    shortNames:
    - stcanary
    singular: canary
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.to.name
      name: To
      type: string
    - jsonPath: .status.weight
      name: Weight
      type: integer
    - jsonPath: .status.currentStep.requests
      name: Requests
      type: integer
    - jsonPath: .status.currentStep.errors
      name: Errors
      type: integer
    - jsonPath: .status.currentStep.p99
      name: P99
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.httpTrigger
      name: Trigger
      priority: 1
      type: string
    - jsonPath: .spec.from.name
      name: From
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Canary moves an HTTPTrigger's requests to a new target in steps,
          and moves them back if that does badly.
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
              from:
                description: |-
                  From is the target that has the requests now, and gets them all back on failure. The trigger must
                  give it a share.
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
              httpTrigger:
                description: HTTPTrigger names the trigger whose requests are moved.
                  Of two Canaries on one, the older wins.
                type: string
              interval:
                description: Interval is the least that a step lasts, from 1s. The
                  default is 1m.
                type: string
              maxErrorPercent:
                description: |-
                  MaxErrorPercent is the largest share of a step's requests that may end in a 5xx, a gateway failure,
                  a reply that breaks off or a gRPC server error. The default is 5.
                format: int32
                type: integer
              maxLatency:
                description: |-
                  MaxLatency is the time within which 99% of a step's replies must start, not counting the wait for
                  a pod. Without it, latency is not judged.
                type: string
              minRequests:
                description: |-
                  MinRequests is how many requests the new target must get in a step before that step is judged.
                  The default is 20.
                format: int32
                type: integer
              progressDeadline:
                description: |-
                  ProgressDeadline is the most that a step may last before the rollout fails. Without it, a step
                  that lacks evidence waits for it.
                type: string
              step:
                description: Step is how many percentage points each step adds, from
                  1 to 100. The default is 20.
                format: int32
                type: integer
              to:
                description: To is the target on trial. A new revision of it starts
                  the rollout again.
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
            - from
            - httpTrigger
            - to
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
              currentStep:
                description: CurrentStep is the step under way, or the one that ended
                  the rollout.
                properties:
                  errors:
                    description: Errors are the requests that count against maxErrorPercent.
                    format: int64
                    type: integer
                  p99:
                    description: P99 is the time within which 99% of the replies started,
                      rounded up to two digits.
                    type: string
                  requests:
                    description: Requests have had a reply, or have failed.
                    format: int64
                    type: integer
                  startTime:
                    description: StartTime is when the step began.
                    format: date-time
                    type: string
                  unanswered:
                    description: Unanswered are further requests that seem to hang.
                      The step passes only if it would with them as errors.
                    format: int64
                    type: integer
                  updateTime:
                    description: UpdateTime is when the figures were taken.
                    format: date-time
                    type: string
                required:
                - errors
                - requests
                - startTime
                - updateTime
                type: object
              observedGeneration:
                description: |-
                  ObservedGeneration is the 'Generation' of the Service that
                  was last processed by the controller.
                format: int64
                type: integer
              phase:
                description: Phase is Pending, Progressing, Succeeded or Failed.
                type: string
              subject:
                description: Subject is what the phase and the weight are about. When
                  it changes, the rollout starts again.
                properties:
                  from:
                    description: From is as in the spec.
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
                  httpTrigger:
                    description: HTTPTrigger is as in the spec.
                    type: string
                  restartedAt:
                    description: RestartedAt is the Canary's annotation stoke.dev/restarted-at.
                    type: string
                  revision:
                    description: Revision is the new target's latest that is not held
                      back by a rollout, if that is a Function.
                    type: string
                  to:
                    description: To is as in the spec.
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
                  uid:
                    description: UID is the new target's.
                    type: string
                required:
                - from
                - httpTrigger
                - to
                type: object
              weight:
                description: Weight is the percentage of the two targets' requests
                  that the new one gets.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
