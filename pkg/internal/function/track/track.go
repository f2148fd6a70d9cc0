// Package track tells a function's two sets of pods apart. The main track runs the released revision. During a gradual
// release, the candidate track runs the new revision beside it.
//
// Each track has its own ServerlessService, Deployment and plan. Cold starts, scaling, limits and refreshes therefore work
// for a candidate exactly as they do for a whole function, and only the gateways' split connects the two.
package track

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/kmeta"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/labels"
)

// Track is one of a Function's sets of pods.
type Track struct {
	Function    *v1.Function
	IsCandidate bool
}

// Main returns the track that every Function has.
func Main(fn *v1.Function) Track { return Track{Function: fn} }

// Candidate returns the track that a Function has while its status has a rollout.
func Candidate(fn *v1.Function) Track { return Track{Function: fn, IsCandidate: true} }

// All returns the tracks that a Function has now.
func All(fn *v1.Function) []Track {
	if fn.Status.Rollout == nil {
		return []Track{Main(fn)}
	}
	return []Track{Main(fn), Candidate(fn)}
}

// Name is Track.Name for a caller that has only the Function's name.
func Name(function string, isCandidate bool) string {
	if isCandidate {
		return kmeta.ChildName(function, labels.CandidateSuffix)
	}
	return function
}

// ID is Track.ID for a caller that has only the Function's UID.
func ID(function types.UID, isCandidate bool) string {
	if isCandidate {
		return string(function) + labels.CandidateSuffix
	}
	return string(function)
}

// IsCandidatePod reports whether a function's pod belongs to its candidate track.
func IsCandidatePod(pod metav1.Object) bool {
	return strings.HasSuffix(pod.GetLabels()[labels.FunctionUIDKey], labels.CandidateSuffix)
}

// KeyOfPod returns the key of the track that a function's pod belongs to.
func KeyOfPod(pod metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.GetNamespace(), Name: Name(pod.GetLabels()[stoke.FunctionLabelKey], IsCandidatePod(pod))}
}

// Name returns the name of the track's ServerlessService, Deployment and HorizontalPodAutoscaler.
func (t Track) Name() string { return Name(t.Function.Name, t.IsCandidate) }

// ID returns the value of labels.FunctionUIDKey on the track's pods.
func (t Track) ID() string { return ID(t.Function.UID, t.IsCandidate) }

// Key returns the key of the track's ServerlessService.
func (t Track) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: t.Function.Namespace, Name: t.Name()}
}

// Select returns those of the Function's pods that belong to the track. It reuses the slice.
func (t Track) Select(pods []*corev1.Pod) []*corev1.Pod {
	id := t.ID()
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Labels[labels.FunctionUIDKey] != id })
}

// Revision returns the name of the revision that the track should run.
func (t Track) Revision() string {
	switch status := &t.Function.Status; {
	case t.IsCandidate:
		return status.Rollout.To
	case status.Rollout.IsUndecided():
		return status.Rollout.From
	default:
		return status.LatestRevision
	}
}

// Status returns the status from which the track's plan is made. For the main track that is the Function's own. For a
// candidate it is a new one, made from the rollout's record. That has no earlier revision to fall back to, because calls
// that a candidate cannot answer go to the main track.
func (t Track) Status() *v1.FunctionStatus {
	own := &t.Function.Status
	if !t.IsCandidate {
		return own
	}
	status := &v1.FunctionStatus{LastFailure: own.Rollout.Candidate.LastFailure.DeepCopy()}
	if own.Rollout.Candidate.Loaded {
		status.ProvenRevision = own.Rollout.To
	}
	status.MarkRolloutReady()
	if condition := own.GetCondition(v1.FunctionConditionRolloutReady); condition.IsFalse() {
		status.MarkVersionFailed(condition.Reason, condition.Message)
	}
	return status
}
