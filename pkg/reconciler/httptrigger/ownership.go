package httptrigger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/config"
	"stoke.dev/stoke/pkg/internal/kube/index"
	"stoke.dev/stoke/pkg/internal/kube/problem"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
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
	wildcard := r.holderOfWildcardOver(host, allows)
	// A trigger that the wildcard refuses must not keep the wildcard's own namespace waiting for the name.
	rivals := slices.DeleteFunc(r.triggers.byHost.Unsorted(host), func(other *v1.HTTPTrigger) bool {
		return !isOn(host)(other.Status.Route) && wildcard != nil && other.Namespace != wildcard.Namespace && !r.askedAt(other).Before(heldSince(wildcard))
	})
	if owner := firstUser(t, rivals, allows, isOn(host)); owner != t.Namespace {
		return nil, &problem.Error{Reason: v1.ReasonHostTaken, Message: fmt.Sprintf("the host %q belongs to the namespace %q, which used it first", host, owner)}
	}

	since := r.askedAt(t)
	holder := r.earliestHolder(host, func(namespace string) bool { return namespace == t.Namespace })
	if holder != nil {
		since = heldSince(holder)
	}
	// Times are whole seconds, so a tie goes to whoever has the route in force already.
	switch {
	case wildcard == nil || since.Before(heldSince(wildcard)) || holder != nil && since.Equal(heldSince(wildcard)):
	case wildcard.Namespace == t.Namespace:
		since = heldSince(wildcard)
	default:
		return nil, &problem.Error{Reason: v1.ReasonHostTaken, Message: fmt.Sprintf(
			"the host %q belongs to the namespace %q, which used %q first", host, wildcard.Namespace, wildcard.Status.Route.Host)}
	}
	return new(metav1.NewTime(since)), nil
}

// askedAt returns from when a trigger's wish for a host counts, if it does not have that yet.
func (r *reconciler) askedAt(t *v1.HTTPTrigger) time.Time {
	// Triggers that were made while no controller ran are reconciled in any order.
	if t.Generation == 1 && t.Status.ObservedGeneration == 0 {
		return t.CreationTimestamp.Time
	}
	return r.clock.Now().Truncate(time.Second)
}

// holderOfWildcardOver returns a trigger of the nearest wildcard over a host, or nil. A wider one has no say below that.
func (r *reconciler) holderOfWildcardOver(host string, allows func(namespace string) bool) *v1.HTTPTrigger {
	for wildcard := range routes.WildcardsOver(host) {
		// No tenant has all of .com, and one that claimed it would lock the others out of their own domains.
		domain := strings.TrimPrefix(wildcard, "*.")
		if suffix, isOfICANN := publicsuffix.PublicSuffix(domain); isOfICANN && suffix == domain {
			break
		}
		if holder := r.earliestHolder(wildcard, allows); holder != nil {
			return holder
		}
	}
	return nil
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
