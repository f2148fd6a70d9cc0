package manifest

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// routeSyntax captures a route's methods, host and path.
var routeSyntax = regexp.MustCompile(`^(?:([A-Za-z][-A-Za-z, ]*) +)?([^/ ]*)(/.*)?$`)

// ParseRoute reads "[METHODS ][HOST]/PATH". A path that ends in /* is a prefix, as is a host alone.
func ParseRoute(text string, stripPrefix bool) (v1.HTTPTriggerSpec, error) {
	parts := routeSyntax.FindStringSubmatch(strings.TrimSpace(text))
	// Refuse a single word without a dot: it is more often a path that lacks its slash than a host.
	if parts == nil || parts[3] == "" && !strings.Contains(parts[2], ".") {
		return v1.HTTPTriggerSpec{}, fmt.Errorf(`the route %q is not like /orders, "GET /orders/{id}" or "example.com/api/*"`, text)
	}
	route := v1.HTTPTriggerSpec{Host: parts[2], Path: cmp.Or(parts[3], "/*")}
	route.Methods = append(route.Methods, strings.Fields(strings.ReplaceAll(parts[1], ",", " "))...)
	if prefix, ok := strings.CutSuffix(route.Path, "/*"); ok {
		route.Path, route.Prefix, route.StripPrefix = "", cmp.Or(prefix, "/"), stripPrefix
	}

	trigger := HTTPTriggers("any", []v1.HTTPTriggerSpec{route})[0]
	trigger.SetDefaults(context.Background())
	if err := trigger.Validate(context.Background()); err != nil {
		return route, fmt.Errorf("the route %q is not valid: %w", text, err)
	}
	trigger.Spec.Targets = nil
	return trigger.Spec, nil
}

// FormatRoute writes what ParseRoute reads.
func FormatRoute(route *v1.HTTPTriggerSpec) string {
	path := cmp.Or(route.Path, strings.TrimSuffix(route.Prefix, "/")+"/*")
	return strings.TrimSpace(strings.Join(route.Methods, ",") + " " + route.Host + path)
}

// DefaultRoute returns the route of a function that was given none. Outside the default namespace, the path starts with the
// namespace, since routes with no host are shared by all namespaces.
func DefaultRoute(namespace, function string) v1.HTTPTriggerSpec {
	route := v1.HTTPTriggerSpec{Prefix: "/" + function, StripPrefix: true}
	if namespace != metav1.NamespaceDefault {
		route.Prefix = "/" + namespace + route.Prefix
	}
	return route
}
