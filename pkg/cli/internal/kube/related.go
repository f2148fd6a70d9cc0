package kube

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stoke.dev/stoke/pkg/apis/stoke"
	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// OfFunction selects what carries a function's label.
func OfFunction(name string) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: stoke.FunctionLabelKey + "=" + name}
}

// IsFunction reports whether a trigger's target is the named function.
func IsFunction(target v1.Target, name string) bool {
	return target.Resolved() == v1.Target{Kind: v1.TargetKindFunction, Name: name}
}

// HasFunction reports whether the named function is among the targets, at any weight.
func HasFunction(targets []v1.WeightedTarget, name string) bool {
	return slices.ContainsFunc(targets, func(target v1.WeightedTarget) bool { return IsFunction(target.Target, name) })
}

// RoutesOf returns the HTTPTriggers for which IsRouteOf holds. They may include triggers that deploy did not make for this
// function, and must not change.
func (c *Client) RoutesOf(ctx context.Context, function string) ([]v1.HTTPTrigger, error) {
	list, err := c.Stoke.HTTPTriggers(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(t v1.HTTPTrigger) bool { return !IsRouteOf(&t, function) }), nil
}

// IsRouteOf reports whether a user may expect a route to reach a function, at whatever weight it does: the route names
// the function, a Canary tries the function on it, or deploy made it for the function.
func IsRouteOf(route *v1.HTTPTrigger, function string) bool {
	canary := route.Status.Canary
	return HasFunction(route.Spec.Targets, function) || canary != nil && canary.Target == function || route.Labels[stoke.FunctionLabelKey] == function
}

// Revisions returns the revisions that a Function owns, newest first.
func (c *Client) Revisions(ctx context.Context, fn *v1.Function) ([]appsv1.ControllerRevision, error) {
	list, err := c.Kube.AppsV1().ControllerRevisions(c.Namespace).List(ctx, OfFunction(fn.Name))
	if err != nil {
		return nil, err
	}
	revisions := slices.DeleteFunc(list.Items, func(r appsv1.ControllerRevision) bool { return !metav1.IsControlledBy(&r, fn) })
	slices.SortFunc(revisions, func(a, b appsv1.ControllerRevision) int { return cmp.Compare(b.Revision, a.Revision) })
	return revisions, nil
}
