package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"
	"knative.dev/pkg/kmeta"
)

// +genclient
// +genreconciler
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:shortName=stcanary,categories=stoke
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="To",type=string,JSONPath=`.spec.to.name`
// +kubebuilder:printcolumn:name="Weight",type=integer,JSONPath=`.status.weight`
// +kubebuilder:printcolumn:name="Requests",type=integer,JSONPath=`.status.currentStep.requests`
// +kubebuilder:printcolumn:name="Errors",type=integer,JSONPath=`.status.currentStep.errors`
// +kubebuilder:printcolumn:name="P99",type=string,JSONPath=`.status.currentStep.p99`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Trigger",type=string,priority=1,JSONPath=`.spec.httpTrigger`
// +kubebuilder:printcolumn:name="From",type=string,priority=1,JSONPath=`.spec.from.name`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`

// Canary moves an HTTPTrigger's requests to a new target in steps, and moves them back if that does badly.
type Canary struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the user asks for.
	Spec CanarySpec `json:"spec"`

	// Status is what Stoke has observed.
	// +optional
	Status CanaryStatus `json:"status,omitzero"`
}

var (
	_ apis.Defaultable   = (*Canary)(nil)
	_ apis.Validatable   = (*Canary)(nil)
	_ duckv1.KRShaped    = (*Canary)(nil)
	_ kmeta.OwnerRefable = (*Canary)(nil)
)

// CanarySpec describes a rollout, and what each of its steps must show.
type CanarySpec struct {
	// HTTPTrigger names the trigger whose requests are moved. Of two Canaries on one, the older wins.
	HTTPTrigger string `json:"httpTrigger"`

	// From is the target that has the requests now, and gets them all back on failure. The trigger must
	// give it a share.
	From Target `json:"from"`

	// To is the target on trial. A new revision of it starts the rollout again.
	To Target `json:"to"`

	// Step is how many percentage points each step adds, from 1 to 100. The default is 20.
	// +optional
	Step *int32 `json:"step,omitempty"`

	StepCriteria `json:",inline"`
}

// StepCriteria say what each step of a gradual release must show.
type StepCriteria struct {
	// Interval is the least that a step lasts, from 1s. The default is 1m.
	// +optional
	Interval Duration `json:"interval,omitempty"`

	// MinRequests is how many requests the new target must get in a step before that step is judged.
	// The default is 20.
	// +optional
	MinRequests *int32 `json:"minRequests,omitempty"`

	// MaxErrorPercent is the largest share of a step's requests that may end in a 5xx, a gateway failure,
	// a reply that breaks off or a gRPC server error. The default is 5.
	// +optional
	MaxErrorPercent *int32 `json:"maxErrorPercent,omitempty"`

	// MaxLatency is the time within which 99% of a step's replies must start, not counting the wait for
	// a pod. Without it, latency is not judged.
	// +optional
	MaxLatency Duration `json:"maxLatency,omitempty"`

	// ProgressDeadline is the most that a step may last before the rollout fails. Without it, a step
	// that lacks evidence waits for it.
	// +optional
	ProgressDeadline Duration `json:"progressDeadline,omitempty"`
}

// CanaryPhase says how far a rollout has come.
type CanaryPhase string

// The phases of a rollout.
const (
	CanaryPending     CanaryPhase = "Pending"
	CanaryProgressing CanaryPhase = "Progressing"
	CanarySucceeded   CanaryPhase = "Succeeded"
	CanaryFailed      CanaryPhase = "Failed"
)

// CanaryStatus holds all that is needed to resume a rollout.
type CanaryStatus struct {
	duckv1.Status `json:",inline"`

	// Phase is Pending, Progressing, Succeeded or Failed.
	// +optional
	Phase CanaryPhase `json:"phase,omitempty"`

	// Weight is the percentage of the two targets' requests that the new one gets.
	// +optional
	Weight int32 `json:"weight"`

	// Subject is what the phase and the weight are about. When it changes, the rollout starts again.
	// +optional
	Subject CanarySubject `json:"subject,omitzero"`

	// CurrentStep is the step under way, or the one that ended the rollout.
	// +optional
	CurrentStep *CanaryStep `json:"currentStep,omitempty"`
}

// CanarySubject identifies a rollout.
type CanarySubject struct {
	// HTTPTrigger is as in the spec.
	HTTPTrigger string `json:"httpTrigger"`

	// From is as in the spec.
	From Target `json:"from"`

	// To is as in the spec.
	To Target `json:"to"`

	// UID is the new target's.
	// +optional
	UID types.UID `json:"uid,omitempty"`

	// Revision is the new target's latest that is not held back by a rollout, if that is a Function.
	// +optional
	Revision string `json:"revision,omitempty"`

	// RestartedAt is the Canary's annotation stoke.dev/restarted-at.
	// +optional
	RestartedAt string `json:"restartedAt,omitempty"`
}

// CanaryStep has the new target's figures in one step, summed over the gateways.
type CanaryStep struct {
	// StartTime is when the step began.
	StartTime metav1.MicroTime `json:"startTime"`

	// UpdateTime is when the figures were taken.
	UpdateTime metav1.Time `json:"updateTime"`

	// Requests have had a reply, or have failed.
	Requests int64 `json:"requests"`

	// Errors are the requests that count against maxErrorPercent.
	Errors int64 `json:"errors"`

	// Unanswered are further requests that seem to hang. The step passes only if it would with them as errors.
	// +optional
	Unanswered int64 `json:"unanswered,omitempty"`

	// P99 is the time within which 99% of the replies started, rounded up to two digits.
	// +optional
	P99 Duration `json:"p99,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// CanaryList is a list of Canaries.
type CanaryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Canary `json:"items"`
}
