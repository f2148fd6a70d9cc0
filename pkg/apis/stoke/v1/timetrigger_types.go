package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	"knative.dev/pkg/kmeta"
)

// +genclient
// +genreconciler
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:shortName=sttime,categories=stoke
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Zone",type=string,priority=1,JSONPath=`.spec.timeZone`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.target.name`
// +kubebuilder:printcolumn:name="Suspend",type=boolean,JSONPath=`.spec.suspend`
// +kubebuilder:printcolumn:name="Next Run",type=string,JSONPath=`.status.nextRunTime`
// +kubebuilder:printcolumn:name="Last Run",type=date,JSONPath=`.status.lastRun.scheduledTime`
// +kubebuilder:printcolumn:name="Result",type=string,JSONPath=`.status.lastRun.result`
// +kubebuilder:printcolumn:name="Skipped",type=integer,priority=1,JSONPath=`.status.skippedRuns`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`

// TimeTrigger calls a Function or ServerlessService on a schedule. Each run is a CloudEvent, and is
// attempted at least once.
type TimeTrigger struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the user asks for.
	Spec TimeTriggerSpec `json:"spec"`

	// Status is what Stoke has observed.
	// +optional
	Status TimeTriggerStatus `json:"status,omitzero"`
}

var (
	_ apis.Defaultable   = (*TimeTrigger)(nil)
	_ apis.Validatable   = (*TimeTrigger)(nil)
	_ duckv1.KRShaped    = (*TimeTrigger)(nil)
	_ kmeta.OwnerRefable = (*TimeTrigger)(nil)
)

// TimeTriggerSpec describes a call, and when to make it.
type TimeTriggerSpec struct {
	// Target is what is called.
	Target Target `json:"target"`

	// Schedule has cron's five fields, or six with the second first. It may instead be @yearly, @monthly,
	// @weekly, @daily, @hourly, or @every with a length of time such as 90s.
	Schedule string `json:"schedule"`

	// TimeZone is the schedule's, such as Europe/Berlin. The default is UTC, unless the schedule starts
	// with CRON_TZ=<zone>.
	// +optional
	TimeZone string `json:"timeZone,omitempty"`

	// Method is the request's. The default is POST.
	// +optional
	Method string `json:"method,omitempty"`

	// Path is the request's, and may have a query. The default is /.
	// +optional
	Path string `json:"path,omitempty"`

	// Body is the request's, and so the event's data.
	// +optional
	Body string `json:"body,omitempty"`

	// ContentType is the body's. The default is application/json if it is JSON, or else text/plain.
	// +optional
	ContentType string `json:"contentType,omitempty"`

	// ConcurrencyPolicy says what becomes of a run that is due while another has not ended: Allow, the
	// default, starts it, and Forbid skips it.
	// +optional
	ConcurrencyPolicy ConcurrencyPolicy `json:"concurrencyPolicy,omitempty"`

	// MissedRuns says which runs are made up after an outage: Latest, the default, All, or with Skip none.
	// +optional
	MissedRuns MissedRunsPolicy `json:"missedRuns,omitempty"`

	// StartingDeadline is how late a run may start. By default there is no limit.
	// +optional
	StartingDeadline Duration `json:"startingDeadline,omitempty"`

	// Retries is how often a run is sent again after a 5xx or no connection. One that timed out never
	// is. The default is 2.
	// +optional
	Retries *int32 `json:"retries,omitempty"`

	// Suspend starts no more scheduled runs. Those that would have been due are not made up afterwards.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// ConcurrencyPolicy says whether a trigger's runs may overlap.
// +kubebuilder:validation:Enum=Allow;Forbid
type ConcurrencyPolicy string

// The concurrency policies.
const (
	ConcurrencyAllow  ConcurrencyPolicy = "Allow"
	ConcurrencyForbid ConcurrencyPolicy = "Forbid"
)

// MissedRunsPolicy says which of the runs that could not start on time are made up.
// +kubebuilder:validation:Enum=Latest;All;Skip
type MissedRunsPolicy string

// The policies for missed runs.
const (
	MissedRunsLatest MissedRunsPolicy = "Latest"
	MissedRunsAll    MissedRunsPolicy = "All"
	MissedRunsSkip   MissedRunsPolicy = "Skip"
)

// TimeTriggerStatus says how far the runs have got. A controller that takes over goes on from it.
type TimeTriggerStatus struct {
	duckv1.Status `json:",inline"`

	// Schedule is the one in force, with its zone. A suspended trigger has none.
	// +optional
	Schedule string `json:"schedule,omitempty"`

	// NextRunTime is that of the first run that has been neither started nor skipped. It is in the past
	// while runs have to wait.
	// +optional
	NextRunTime *metav1.Time `json:"nextRunTime,omitempty"`

	// ActiveRuns have started and not ended. A short run may never be listed.
	// +optional
	ActiveRuns []ActiveRun `json:"activeRuns,omitempty"`

	// LastRun is the one that ended last.
	// +optional
	LastRun *EndedRun `json:"lastRun,omitempty"`

	// RecentRuns are the last 10 runs to end, newest first. The last 3 runs that did not succeed, and the
	// last manual run, stay in the list however old they are.
	// +optional
	RecentRuns []EndedRun `json:"recentRuns,omitempty"`

	// LastRequest is the answer to the latest time that the annotation stoke.dev/run-at has had.
	// +optional
	LastRequest *RunRequest `json:"lastRequest,omitempty"`

	// LastSuccessTime is when a run last succeeded.
	// +optional
	LastSuccessTime *metav1.Time `json:"lastSuccessTime,omitempty"`

	// SkippedRuns counts all that were ever skipped.
	// +optional
	SkippedRuns int64 `json:"skippedRuns,omitempty"`

	// LastSkipped are the runs that were skipped last.
	// +optional
	LastSkipped *SkippedSpan `json:"lastSkipped,omitempty"`
}

// ActiveRun is a run that has not ended.
type ActiveRun struct {
	// ScheduledTime is when it was due.
	ScheduledTime metav1.Time `json:"scheduledTime"`

	// Manual is true if the annotation stoke.dev/run-at asked for the run.
	// +optional
	Manual bool `json:"manual,omitempty"`

	// Target is what the trigger named when the run started.
	// +optional
	Target Target `json:"target,omitzero"`

	// StartTime is when the run started. A manual run that has none has not been called.
	// +optional
	StartTime *metav1.MicroTime `json:"startTime,omitempty"`

	// RepeatTime is when a run whose call was cut by a change of leader is sent again. Under Forbid, that
	// waits for the target's timeout, since the target may still be at work. A manual run is not sent
	// again, and is recorded as failed at this time.
	// +optional
	RepeatTime *metav1.Time `json:"repeatTime,omitempty"`
}

// RunRequest is a request for a manual run that the controller has answered.
type RunRequest struct {
	// Time is the annotation's value, and the run's scheduledTime. Only a later time starts another run.
	Time metav1.Time `json:"time"`

	// Refusal says why no run was started. It is empty if one was.
	// +optional
	Refusal string `json:"refusal,omitempty"`
}

// RunResult is how a run ended.
type RunResult string

// The results of a run.
const (
	RunSucceeded RunResult = "Succeeded"
	RunFailed    RunResult = "Failed"
	RunTimedOut  RunResult = "TimedOut"
)

// EndedRun is a run and the outcome of its last attempt.
type EndedRun struct {
	// ScheduledTime is when it was due.
	ScheduledTime metav1.Time `json:"scheduledTime"`

	// Manual is true if the annotation stoke.dev/run-at asked for the run.
	// +optional
	Manual bool `json:"manual,omitempty"`

	// Target is what was called.
	// +optional
	Target Target `json:"target,omitzero"`

	// StartTime is when its first attempt began, to the microsecond.
	// +optional
	StartTime *metav1.MicroTime `json:"startTime,omitempty"`

	// Duration is the time from startTime to the end of its last attempt, to the microsecond.
	// +optional
	Duration metav1.Duration `json:"duration,omitzero"`

	// EndTime is when it ended, in whole seconds.
	EndTime metav1.Time `json:"endTime"`

	// Result is Succeeded after a 2xx reply, and otherwise Failed or TimedOut.
	Result RunResult `json:"result"`

	// Attempts counts the first call and its retries.
	Attempts int32 `json:"attempts"`

	// StatusCode is that of the reply, if there was one.
	// +optional
	StatusCode int32 `json:"statusCode,omitempty"`

	// Message says why it did not succeed.
	// +optional
	Message string `json:"message,omitempty"`
}

// SkipReason is why runs were skipped.
type SkipReason string

// The reasons to skip a run.
const (
	// SkipMissed is for runs that missedRuns does not make up.
	SkipMissed SkipReason = "Missed"

	// SkipPastDeadline is for runs later than the startingDeadline.
	SkipPastDeadline SkipReason = "PastDeadline"

	// SkipOverlap is for runs that Forbid kept from overlapping another.
	SkipOverlap SkipReason = "Overlap"

	// SkipScheduleChanged is for runs that were waiting when their schedule was edited or suspended.
	SkipScheduleChanged SkipReason = "ScheduleChanged"
)

// SkippedSpan is a series of runs that were skipped together.
type SkippedSpan struct {
	// Reason is Missed, PastDeadline, Overlap or ScheduleChanged.
	Reason SkipReason `json:"reason"`

	// Count is how many they were.
	Count int64 `json:"count"`

	// FirstTime is when the first of them was due.
	FirstTime metav1.Time `json:"firstTime"`

	// LastTime is when the last of them was due.
	LastTime metav1.Time `json:"lastTime"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// TimeTriggerList is a list of TimeTriggers.
type TimeTriggerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []TimeTrigger `json:"items"`
}
