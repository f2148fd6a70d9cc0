---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: timetriggers.stoke.dev
spec:
  group: stoke.dev
  names:
    categories:
    - stoke
    kind: TimeTrigger
    listKind: TimeTriggerList
    plural: timetriggers
    shortNames:
    - sttime
    singular: timetrigger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.timeZone
      name: Zone
      priority: 1
      type: string
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .spec.suspend
      name: Suspend
      type: boolean
    - jsonPath: .status.nextRunTime
      name: Next Run
      type: string
    - jsonPath: .status.lastRun.scheduledTime
      name: Last Run
      type: date
    - jsonPath: .status.lastRun.result
      name: Result
      type: string
    - jsonPath: .status.skippedRuns
      name: Skipped
      priority: 1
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
          TimeTrigger calls a Function or ServerlessService on a schedule. Each run is a CloudEvent, and is
          attempted at least once.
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
              body:
                description: Body is the request's, and so the event's data.
                type: string
              concurrencyPolicy:
                description: |-
                  ConcurrencyPolicy says what becomes of a run that is due while another has not ended: Allow, the
                  default, starts it, and Forbid skips it.
                enum:
                - Allow
                - Forbid
                type: string
              contentType:
                description: ContentType is the body's. The default is application/json
                  if it is JSON, or else text/plain.
                type: string
              method:
                description: Method is the request's. The default is POST.
                type: string
              missedRuns:
                description: 'MissedRuns says which runs are made up after an outage:
                  Latest, the default, All, or with Skip none.'
                enum:
                - Latest
                - All
                - Skip
                type: string
              path:
                description: Path is the request's, and may have a query. The default
                  is /.
                type: string
              retries:
                description: |-
                  Retries is how often a run is sent again after a 5xx or no connection. One that timed out never
                  is. The default is 2.
                format: int32
                type: integer
              schedule:
                description: |-
                  Schedule has cron's five fields, or six with the second first. It may instead be @yearly, @monthly,
                  @weekly, @daily, @hourly, or @every with a length of time such as 90s.
                type: string
              startingDeadline:
                description: StartingDeadline is how late a run may start. By default
                  there is no limit.
                type: string
              suspend:
                description: Suspend starts no more scheduled runs. Those that would
                  have been due are not made up afterwards.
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
              timeZone:
                description: |-
                  TimeZone is the schedule's, such as Europe/Berlin. The default is UTC, unless the schedule starts
                  with CRON_TZ=<zone>.
                type: string
            required:
            - schedule
            - target
            type: object
          status:
            description: Status is what Stoke has observed.
            properties:
              activeRuns:
                description: ActiveRuns have started and not ended. A short run may
                  never be listed.
                items:
                  description: ActiveRun is a run that has not ended.
                  properties:
                    manual:
                      description: Manual is true if the annotation stoke.dev/run-at
                        asked for the run.
                      type: boolean
                    repeatTime:
                      description: |-
                        RepeatTime is when a run whose call was cut by a change of leader is sent again. Under Forbid, that
                        waits for the target's timeout, since the target may still be at work. A manual run is not sent
                        again, and is recorded as failed at this time.
                      format: date-time
                      type: string
                    scheduledTime:
                      description: ScheduledTime is when it was due.
                      format: date-time
                      type: string
                    startTime:
                      description: StartTime is when the run started. A manual run
                        that has none has not been called.
                      format: date-time
                      type: string
                    target:
                      description: Target is what the trigger named when the run started.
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
                  - scheduledTime
                  type: object
                type: array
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
              lastRequest:
                description: LastRequest is the answer to the latest time that the
                  annotation stoke.dev/run-at has had.
                properties:
                  refusal:
                    description: Refusal says why no run was started. It is empty
                      if one was.
                    type: string
                  time:
                    description: Time is the annotation's value, and the run's scheduledTime.
                      Only a later time starts another run.
                    format: date-time
                    type: string
                required:
                - time
                type: object
              lastRun:
                description: LastRun is the one that ended last.
                properties:
                  attempts:
                    description: Attempts counts the first call and its retries.
                    format: int32
                    type: integer
                  duration:
                    description: Duration is the time from startTime to the end of
                      its last attempt, to the microsecond.
                    type: string
                  endTime:
                    description: EndTime is when it ended, in whole seconds.
                    format: date-time
                    type: string
                  manual:
                    description: Manual is true if the annotation stoke.dev/run-at
                      asked for the run.
                    type: boolean
                  message:
                    description: Message says why it did not succeed.
                    type: string
                  result:
                    description: Result is Succeeded after a 2xx reply, and otherwise
                      Failed or TimedOut.
                    type: string
                  scheduledTime:
                    description: ScheduledTime is when it was due.
                    format: date-time
                    type: string
                  startTime:
                    description: StartTime is when its first attempt began, to the
                      microsecond.
                    format: date-time
                    type: string
                  statusCode:
                    description: StatusCode is that of the reply, if there was one.
                    format: int32
                    type: integer
                  target:
                    description: Target is what was called.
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
                - attempts
                - endTime
                - result
                - scheduledTime
                type: object
              lastSkipped:
                description: LastSkipped are the runs that were skipped last.
                properties:
                  count:
                    description: Count is how many they were.
                    format: int64
                    type: integer
                  firstTime:
                    description: FirstTime is when the first of them was due.
                    format: date-time
                    type: string
                  lastTime:
                    description: LastTime is when the last of them was due.
                    format: date-time
                    type: string
                  reason:
                    description: Reason is Missed, PastDeadline, Overlap or ScheduleChanged.
                    type: string
                required:
                - count
                - firstTime
                - lastTime
                - reason
                type: object
              lastSuccessTime:
                description: LastSuccessTime is when a run last succeeded.
                format: date-time
                type: string
              nextRunTime:
                description: |-
                  NextRunTime is that of the first run that has been neither started nor skipped. It is in the past
                  while runs have to wait.
                format: date-time
                type: string
              observedGeneration:
                description: |-
                  ObservedGeneration is the 'Generation' of the Service that
                  was last processed by the controller.
                format: int64
                type: integer
              recentRuns:
                description: |-
                  RecentRuns are the last 10 runs to end, newest first. The last 3 runs that did not succeed, and the
                  last manual run, stay in the list however old they are.
                items:
                  description: EndedRun is a run and the outcome of its last attempt.
                  properties:
                    attempts:
                      description: Attempts counts the first call and its retries.
                      format: int32
                      type: integer
                    duration:
                      description: Duration is the time from startTime to the end
                        of its last attempt, to the microsecond.
                      type: string
                    endTime:
                      description: EndTime is when it ended, in whole seconds.
                      format: date-time
                      type: string
                    manual:
                      description: Manual is true if the annotation stoke.dev/run-at
                        asked for the run.
                      type: boolean
                    message:
                      description: Message says why it did not succeed.
                      type: string
                    result:
                      description: Result is Succeeded after a 2xx reply, and otherwise
                        Failed or TimedOut.
                      type: string
                    scheduledTime:
                      description: ScheduledTime is when it was due.
                      format: date-time
                      type: string
                    startTime:
                      description: StartTime is when its first attempt began, to the
                        microsecond.
                      format: date-time
                      type: string
                    statusCode:
                      description: StatusCode is that of the reply, if there was one.
                      format: int32
                      type: integer
                    target:
                      description: Target is what was called.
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
                  - attempts
                  - endTime
                  - result
                  - scheduledTime
                  type: object
                type: array
              schedule:
                description: Schedule is the one in force, with its zone. A suspended
                  trigger has none.
                type: string
              skippedRuns:
                description: SkippedRuns counts all that were ever skipped.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
