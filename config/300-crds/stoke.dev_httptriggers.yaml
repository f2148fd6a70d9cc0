---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: httptriggers.stoke.dev
spec:
  group: stoke.dev
  names:
    categories:
    - stoke
    kind: HTTPTrigger
    listKind: HTTPTriggerList
    plural: httptriggers
    shortNames:
    - sthttp
    singular: httptrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.route.targets[*].name
      name: Targets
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
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: HTTPTrigger routes requests from the gateway's public port to
          Functions and ServerlessServices.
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
                description: |-
                  Async says which calls are stored, answered with a 202 and run later: Never, the default; Always; or
                  OnRequest, for those with the header X-Stoke-Async: true.
                enum:
                - Never
                - Always
                - OnRequest
                type: string
              host:
                description: |-
                  Host is an exact name, or a wildcard such as *.example.com for every name below one. Without it,
                  the route answers on the shared hosts, and on those that no trigger names. The namespace that first uses
                  a host owns it, unless it is a shared one.
                type: string
              methods:
                description: Methods are those that match; none means any. GET includes
                  HEAD.
                items:
                  type: string
                type: array
              path:
                description: |-
                  Path must match the whole path. A segment {name} matches any one segment, which the function
                  gets as the header X-Stoke-Param-<name>.
                type: string
              prefix:
                description: Prefix matches a path and all below it, by whole segments.
                  It may have parameters too.
                type: string
              stripPrefix:
                description: |-
                  StripPrefix removes the prefix from the path that the function sees. The header X-Forwarded-Prefix
                  then has it.
                type: boolean
              targets:
                description: Targets share the requests by weight.
                items:
                  description: WeightedTarget is a target with its share of the requests.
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
                    weight:
                      description: Weight is a percentage; those of a trigger add
                        up to 100. A lone target needs none.
                      format: int32
                      type: integer
                  required:
                  - name
                  type: object
                type: array
            required:
            - targets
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
              canary:
                description: Canary is present while one sets the weights in force.
                properties:
                  name:
                    description: Name is the Canary's.
                    type: string
                  stepKey:
                    description: StepKey is the key under which gateways count that
                      target's calls. It is absent when no step is under way.
                    type: string
                  target:
                    description: Target names the target on trial.
                    type: string
                required:
                - name
                - target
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
              hostClaimTime:
                description: |-
                  HostClaimTime is since when this namespace has had the route's host. A later wildcard of another
                  namespace does not take it.
                format: date-time
                type: string
              observedGeneration:
                description: |-
                  ObservedGeneration is the 'Generation' of the Service that
                  was last processed by the controller.
                format: int64
                type: integer
              route:
                description: |-
                  Route is what gateways serve: the spec, with the weights in force. It is absent while another
                  namespace owns the host or the path.
                properties:
                  async:
                    description: |-
                      Async says which calls are stored, answered with a 202 and run later: Never, the default; Always; or
                      OnRequest, for those with the header X-Stoke-Async: true.
                    enum:
                    - Never
                    - Always
                    - OnRequest
                    type: string
                  host:
                    description: |-
                      Host is an exact name, or a wildcard such as *.example.com for every name below one. Without it,
                      the route answers on the shared hosts, and on those that no trigger names. The namespace that first uses
                      a host owns it, unless it is a shared one.
                    type: string
                  methods:
                    description: Methods are those that match; none means any. GET
                      includes HEAD.
                    items:
                      type: string
                    type: array
                  path:
                    description: |-
                      Path must match the whole path. A segment {name} matches any one segment, which the function
                      gets as the header X-Stoke-Param-<name>.
                    type: string
                  prefix:
                    description: Prefix matches a path and all below it, by whole
                      segments. It may have parameters too.
                    type: string
                  stripPrefix:
                    description: |-
                      StripPrefix removes the prefix from the path that the function sees. The header X-Forwarded-Prefix
                      then has it.
                    type: boolean
                  targets:
                    description: Targets share the requests by weight.
                    items:
                      description: WeightedTarget is a target with its share of the
                        requests.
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
                        weight:
                          description: Weight is a percentage; those of a trigger
                            add up to 100. A lone target needs none.
                          format: int32
                          type: integer
                      required:
                      - name
                      type: object
                    type: array
                required:
                - targets
                type: object
              url:
                description: URL is where the route answers. It is a template if the
                  route has parameters or a wildcard.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
