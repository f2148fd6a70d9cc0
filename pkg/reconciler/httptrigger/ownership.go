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

// claim checks whether t's namespace may use a route. If the host or the path belongs to another namespace, lost says so.
// For a host that is not shared, since is the time from which t's namespace has held the host.
func (r *reconciler) claim(ctx context.Context, t *v1.HTTPTrigger, route *v1.HTTPTriggerSpec) (since *metav1.Time, lost *problem.Error) {
	allows := config.FromContext(ctx).Allows
	if routes.IsShared(r.sharing, route) {
		return nil, r.claimSegment(t, routes.FirstSegment(route), allows)
	}
	return r.claimHost(t, route.Host, allows)
}

// claimSegment decides who owns the first segment of a path on the shared hosts: the namespace with that name if there is
// one, and otherwise the namespace that used the segment first.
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
	// Ignore the triggers that will be refused because another namespace held a wildcard over this host first. Otherwise
	// they would block the wildcard's own namespace from using the host.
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

// askedAt returns the time from which a trigger's claim counts, for a host that it does not hold yet.
func (r *reconciler) askedAt(t *v1.HTTPTrigger) time.Time {
	// Triggers that were created while no controller ran are reconciled in any order, so a new, unedited trigger's claim
	// counts from its creation.
	if t.Generation == 1 && t.Status.ObservedGeneration == 0 {
		return t.CreationTimestamp.Time
	}
	return r.clock.Now().Truncate(time.Second)
}

// holderOfWildcardOver returns the trigger that has held the most specific wildcard over a host for longest, or nil.
// Wider wildcards are ignored for hosts that a more specific one covers.
func (r *reconciler) holderOfWildcardOver(host string, allows func(namespace string) bool) *v1.HTTPTrigger {
	for wildcard := range routes.WildcardsOver(host) {
		// A wildcard over a public suffix, such as *.com, gives no ownership. Otherwise one tenant could lock the others
		// out of their own domains.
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

// firstUser returns the namespace that owns a host or a first path segment. uses reports whether a route is on that host
// or segment.
func firstUser(t *v1.HTTPTrigger, candidates []*v1.HTTPTrigger, allows func(namespace string) bool, uses func(*v1.HTTPTriggerSpec) bool) string {
	holds := func(other *v1.HTTPTrigger) bool { return uses(other.Status.Route) }
	claimants := slices.DeleteFunc(candidates, func(other *v1.HTTPTrigger) bool {
		// An invalid trigger will never be given the route in its spec, so that route must not block other triggers.
		return !holds(other) && (!uses(&other.Spec) || v1.Readiness(other).Reason == v1.ReasonInvalidSpec)
	})
	return index.FirstAllowedUser(t, claimants, allows, holds).Namespace
}

func isOn(host string) func(*v1.HTTPTriggerSpec) bool {
	return func(route *v1.HTTPTriggerSpec) bool { return route != nil && route.Host == host }
}

// earliestHolder returns the trigger that has had a published route on a host for longest, or nil. It considers only the
// namespaces for which among is true.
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
