package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"
)

// Rollout says how a new revision gets its calls. It has either percent or step.
type Rollout struct {
	// Percent is the share of the calls at which a new revision is held, from 0 to 100. At 0 it answers only at
	// its own URL. At 100 it is released.
	// +optional
	Percent *int32 `json:"percent,omitempty"`

	// Step is how many percentage points each step adds, from 1 to 100. The revision is released once it has
	// passed the step at 100. If it fails a step, all calls return to the released revision.
	// +optional
	Step *int32 `json:"step,omitempty"`

	StepCriteria `json:",inline"`
}

// RolloutPhase says how far the gradual release of a revision has come.
type RolloutPhase string

const (
	// RolloutPending means that the candidate has no share, because it has not loaded or cannot answer.
	RolloutPending RolloutPhase = "Pending"

	// RolloutHolding means that the candidate has the share that percent asks for.
	RolloutHolding RolloutPhase = "Holding"

	// RolloutProgressing means that a step is being judged.
	RolloutProgressing RolloutPhase = "Progressing"

	// RolloutFailed means that a step has failed, and that the candidate has no share.
	RolloutFailed RolloutPhase = "Failed"

	// RolloutPromoting means that the candidate's revision is released, and is replacing the former one's pods.
	RolloutPromoting RolloutPhase = "Promoting"

	// RolloutEnding means that the rollout is over, and that the candidate's pods are finishing their calls.
	RolloutEnding RolloutPhase = "Ending"
)

// RolloutStatus holds all that is needed to resume the gradual release of a revision.
type RolloutStatus struct {
	// Phase is Pending, Holding, Progressing, Failed, Promoting or Ending.
	Phase RolloutPhase `json:"phase"`

	// From names the last revision that was fully released.
	From string `json:"from"`

	// FromPool is set if that revision runs on a pool, and has a timeout of its own.
	// +optional
	FromPool *PoolUse `json:"fromPool,omitempty"`

	// To names the candidate's revision.
	To string `json:"to"`

	// Percent is the share of the calls that the candidate gets.
	Percent int32 `json:"percent"`

	// CurrentStep has the candidate's figures since it got its current share, or in the step that it failed.
	// +optional
	CurrentStep *CanaryStep `json:"currentStep,omitempty"`

	// Failure says why the phase is Failed.
	// +optional
	Failure *RolloutFailure `json:"failure,omitempty"`

	// EndTime is when the phase became Ending.
	// +optional
	EndTime *metav1.MicroTime `json:"endTime,omitempty"`

	// Candidate describes the candidate's pods.
	// +optional
	Candidate CandidateStatus `json:"candidate,omitzero"`
}

// PoolUse is what a revision needs of an Environment's warm pods.
type PoolUse struct {
	// Environment names the Environment.
	Environment string `json:"environment"`

	// Timeout is the revision's, which the pods' grace period must cover.
	Timeout Duration `json:"timeout"`
}

// RolloutFailure describes the step that ended a rollout.
type RolloutFailure struct {
	// Reason is TooManyErrors, TooSlow, TargetDown or ProgressDeadlineExceeded.
	Reason string `json:"reason"`

	// Message gives the share and the figures.
	Message string `json:"message"`

	// Rollout is the spec's at that time. When the spec's differs, the rollout starts again.
	Rollout Rollout `json:"rollout"`

	// RetriedAt is the Function's annotation stoke.dev/retried-at at that time. When the annotation
	// differs, the rollout starts again.
	// +optional
	RetriedAt string `json:"retriedAt,omitempty"`
}

// CandidateStatus describes the pods of a revision that is being released gradually.
type CandidateStatus struct {
	// URL reaches the candidate alone from inside the cluster, whatever its share.
	// +optional
	URL *apis.URL `json:"url,omitempty"`

	// Pods is the number of its ready pods.
	// +optional
	Pods int32 `json:"pods,omitempty"`

	// Loaded is true once a pod has loaded the revision.
	// +optional
	Loaded bool `json:"loaded,omitempty"`

	// LastFailure is the last time that one of its pods failed to load the code, or crashed.
	// +optional
	LastFailure *Failure `json:"lastFailure,omitempty"`
}

// Split sends a share of a Function's calls to the ServerlessService of its candidate.
type Split struct {
	// Service names that ServerlessService.
	Service string `json:"service"`

	// Percent is the share.
	Percent int32 `json:"percent"`

	// StepKey is the key under which gateways count how those calls end.
	// +optional
	StepKey string `json:"stepKey,omitempty"`
}
