// Package target finds the Function or ServerlessService that a trigger or a Canary names, and says whether it can be called.
package target

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/apis"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	listers "stoke.dev/stoke/pkg/client/listers/stoke/v1"
	"stoke.dev/stoke/pkg/internal/kube/index"
)

// Key is a target's key in an index of the objects that name it.
func Key(namespace string, target v1.Target) string {
	return index.Key(namespace, string(target.Resolved().Kind)+"/"+target.Name)
}

// Resolver looks targets up in the informers' caches.
type Resolver struct {
	Functions listers.FunctionLister
	Services  listers.ServerlessServiceLister
}

// Resolved is a target together with its objects, which must not be changed.
type Resolved struct {
	// Target has its kind filled in.
	v1.Target

	// Function is nil unless the target is a Function that exists.
	Function *v1.Function

	// Service is the target itself, or the Function's own ServerlessService. It is nil if that does not exist.
	Service *v1.ServerlessService

	// candidate is the ServerlessService that gets a share of Service's calls, if there is one.
	candidate *v1.ServerlessService
}

// Resolve looks a target up in a namespace. It returns a value even if the target does not exist.
func (r Resolver) Resolve(namespace string, target v1.Target) Resolved {
	// A lister's only error is that there is no such object, and it then returns nil.
	resolved := Resolved{Target: target.Resolved()}
	resolved.Service, _ = r.Services.ServerlessServices(namespace).Get(target.Name)
	if resolved.Kind != v1.TargetKindFunction {
		return resolved
	}
	resolved.Function, _ = r.Functions.Functions(namespace).Get(target.Name)
	// A user's own ServerlessService may have the Function's name, and must not get its calls.
	if resolved.Function == nil || resolved.Service != nil && !metav1.IsControlledBy(resolved.Service, resolved.Function) {
		resolved.Service = nil
	}
	if resolved.Service != nil && resolved.Service.Spec.Split != nil {
		resolved.candidate, _ = r.Services.ServerlessServices(namespace).Get(resolved.Service.Spec.Split.Service)
	}
	return resolved
}

// Object returns the object that the target names, or nil if there is none.
func (t Resolved) Object() v1.Dependency {
	switch {
	case t.Function != nil:
		return t.Function
	case t.Service != nil:
		return t.Service
	default:
		return nil
	}
}

// Exists reports whether there is such an object.
func (t Resolved) Exists() bool { return t.Object() != nil }

// IsReady reports whether the target exists, and is ready with its latest spec.
func (t Resolved) IsReady() bool { return t.Exists() && v1.Readiness(t.Object()).IsTrue() }

// CanAnswer reports whether calls get an answer. A Function whose new code fails is not ready, but its old code answers.
func (t Resolved) CanAnswer() bool {
	if t.Function != nil {
		return t.Function.CanAnswer()
	}
	return t.IsReady()
}

// IsRoutable reports whether a route may give the target a share of its requests. That is so if the target can answer, or
// if gateways know it and so can tell callers why it cannot. For a Function, only the Function's own status is used, so
// that a trigger need not also be reconciled when the Function's ServerlessService changes.
func (t Resolved) IsRoutable() bool {
	if t.Function != nil {
		return t.CanAnswer() || t.Function.Status.URL != nil
	}
	return t.CanAnswer() || t.Limits() != nil
}

// Limits returns the limits that gateways enforce on the target's calls. It is nil while gateways do not know the target.
// If a call may go to a candidate, each timeout is the longer of the two revisions'.
func (t Resolved) Limits() *v1.Limits {
	if t.Service == nil {
		return nil
	}
	limits := t.Service.Status.Limits
	if limits != nil && t.candidate != nil && t.candidate.Status.Limits != nil {
		limits = limits.DeepCopy()
		limits.Timeout.Duration = max(limits.Timeout.Duration, t.candidate.Status.Limits.Timeout.Duration)
		limits.StartTimeout.Duration = max(limits.StartTimeout.Duration, t.candidate.Status.Limits.StartTimeout.Duration)
	}
	return limits
}

// IsFission reports whether the target may run one of Fission's images, which expect headers of their own.
func (t Resolved) IsFission() bool { return t.Service != nil && t.Service.Spec.Fission != nil }

// Outage says why the target cannot answer any call. It is empty unless the target's status shows such a failure.
func (t Resolved) Outage() string {
	switch {
	case t.Function != nil:
		if t.Function.Status.GetCondition(v1.FunctionConditionServing).IsFalse() {
			return t.Function.Status.GetCondition(apis.ConditionReady).GetMessage()
		}
	case t.Service != nil:
		if healthy := t.Service.Status.GetCondition(v1.ServerlessServiceConditionPodsHealthy); healthy.IsFalse() {
			return healthy.Message
		}
	}
	return ""
}
