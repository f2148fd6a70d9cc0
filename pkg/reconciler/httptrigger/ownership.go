package httptrigger

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/index"
	"stoke.dev/stoke/pkg/internal/problem"
	"stoke.dev/stoke/pkg/internal/routes"
)

// claim returns why t may not have a route, because its host or its path is another namespace's. For a route on a
// host of its own, it returns since when t's namespace has had that.
func (r *reconciler) claim(ctx context.Context, t *v1.HTTPTrigger, route *v1.HTTPTriggerSpec) (since *metav1.Time, lost *problem.Error) {
	allows := config.FromContext(ctx).Allows
	if routes.IsShared(r.sharing, route) {
		return nil, r.claimSegment(t, routes.FirstSegment(route), allows)
	}
	return r.claimHost(t, route.Host, allows)
}

func (r *reconciler) claimSegment(t *v1.HTTPTrigger, segment string, allows func(namespace string) bool) *problem.Error {
	owner, why := segment, "which has that name"
	if !r.sharing.IsNamespace(segment) {
		uses := func(route *v1.HTTPTriggerSpec) bool {
			return route != nil && routes.IsShared(r.sharing, route) && routes.FirstSegment(route) == segment
		}
		owner, why = firstUser(t, r.triggers.bySegment.Unsorted(segment), allows, uses), "which used it first"
	}
	if owner == t.Namespace {
		return nil
	}
	what := fmt.Sprintf("the path %q", "/"+segment)
	if segment == "" {
		what = "the root path"
	}
	return &problem.Error{Reason: v1.ReasonPathTaken, Message: fmt.Sprintf(
		"on the shared hosts, %s belongs to the namespace %q, %s; start the path with /%s, or give the route a host of its own", what, owner, why, t.Namespace)}
}

func (r *reconciler) claimHost(t *v1.HTTPTrigger, host string, allows func(namespace string) bool) (*metav1.Time, *problem.Error) {
	if owner := firstUser(t, r.triggers.byHost.Unsorted(host), allows, isOn(host)); owner != t.Namespace {
		return nil, &problem.Error{Reason: v1.ReasonHostTaken, Message: fmt.Sprintf("the host %q belongs to the namespace %q, which used it first", host, owner)}
	}
	holder := r.earliestHolder(host, func(namespace string) bool { return namespace == t.Namespace })
	since := r.clock.Now().Truncate(time.Second)
	if holder != nil {
		since = heldSince(holder)
	} else if t.Generation == 1 && t.Status.ObservedGeneration == 0 {
		// Triggers that were made while no controller ran are reconciled in any order.
		since = t.CreationTimestamp.Time
	}

	for wildcard := range routes.WildcardsOver(host) {
		over := r.earliestHolder(wildcard, allows)
		if over == nil {
			continue
		}
		// Times are whole seconds, so a tie goes to whoever has the route in force already.
		switch wasInUseBefore := since.Before(heldSince(over)) || holder != nil && since.Equal(heldSince(over)); {
		case wasInUseBefore:
		case over.Namespace == t.Namespace:
			since = heldSince(over)
		default:
			return nil, &problem.Error{Reason: v1.ReasonHostTaken, Message: fmt.Sprintf(
				"the host %q belongs to the namespace %q, which used %q first", host, over.Namespace, wildcard)}
		}
		// A wider wildcard has no say below this one.
		break
	}
	return new(metav1.NewTime(since)), nil
}

// firstUser returns the namespace that has a host or a first segment, given which routes use it.
func firstUser(t *v1.HTTPTrigger, candidates []*v1.HTTPTrigger, allows func(namespace string) bool, uses func(*v1.HTTPTriggerSpec) bool) string {
	holds := func(other *v1.HTTPTrigger) bool { return uses(other.Status.Route) }
	claimants := slices.DeleteFunc(candidates, func(other *v1.HTTPTrigger) bool {
		// One that is invalid will never take what it asks for, so nobody must wait for it.
		return !holds(other) && (!uses(&other.Spec) || v1.Readiness(other).Reason == v1.ReasonInvalidSpec)
	})
	return index.FirstAllowedUser(t, claimants, allows, holds).Namespace
}

func isOn(host string) func(*v1.HTTPTriggerSpec) bool {
	return func(route *v1.HTTPTriggerSpec) bool { return route != nil && route.Host == host }
}

// earliestHolder returns the trigger that has had a route on a host for longest, among some namespaces, or nil.
func (r *reconciler) earliestHolder(host string, among func(namespace string) bool) *v1.HTTPTrigger {
	holders := slices.DeleteFunc(r.triggers.byHost.Unsorted(host), func(t *v1.HTTPTrigger) bool {
		return !among(t.Namespace) || !isOn(host)(t.Status.Route)
	})
	if len(holders) == 0 {
		return nil
	}
	return slices.MinFunc(holders, func(a, b *v1.HTTPTrigger) int { return heldSince(a).Compare(heldSince(b)) })
}

func heldSince(t *v1.HTTPTrigger) time.Time {
	if t.Status.HostClaimTime == nil {
		return t.CreationTimestamp.Time
	}
	return t.Status.HostClaimTime.Time
}
