// Package routes matches requests to HTTPTriggers, and says when two triggers compete.
package routes

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// segment is a part of a pattern between slashes: a parameter's name, or else unescaped text.
type segment struct {
	text      string
	parameter bool
}

// parse splits a route's path or prefix into segments. A trailing slash is ignored in a prefix, but must match in a path.
func parse(spec *v1.HTTPTriggerSpec) (segments []segment) {
	for _, part := range strings.Split(cmp.Or(spec.Path, strings.TrimSuffix(spec.Prefix, "/")), "/")[1:] {
		if name, ok := strings.CutPrefix(part, "{"); ok {
			segments = append(segments, segment{text: strings.TrimSuffix(name, "}"), parameter: true})
		} else {
			segments = append(segments, segment{text: unescape(part)})
		}
	}
	return segments
}

// unescape keeps a malformed segment as it is; neither the webhook nor net/http lets one through.
func unescape(segment string) string {
	if text, err := url.PathUnescape(segment); err == nil {
		return text
	}
	return segment
}

// Shape returns a string that is equal for two routes exactly when they match the same hosts and paths.
func Shape(spec *v1.HTTPTriggerSpec) string {
	var shape strings.Builder
	shape.WriteString(spec.Host)
	for _, s := range parse(spec) {
		if s.parameter {
			shape.WriteString("/{}")
		} else {
			shape.WriteString("/" + url.PathEscape(s.text))
		}
	}
	if spec.Prefix != "" {
		shape.WriteString(" and below")
	}
	return shape.String()
}

// SharesMethods reports whether some method matches both routes.
func SharesMethods(a, b *v1.HTTPTriggerSpec) bool {
	allowedBy := func(spec *v1.HTTPTriggerSpec) func(string) bool {
		return func(method string) bool { return allows(spec, method) }
	}
	return len(a.Methods) == 0 || slices.ContainsFunc(a.Methods, allowedBy(b)) || slices.ContainsFunc(b.Methods, allowedBy(a))
}

func allows(spec *v1.HTTPTriggerSpec, method string) bool {
	return len(spec.Methods) == 0 || slices.Contains(spec.Methods, method) ||
		method == http.MethodHead && slices.Contains(spec.Methods, http.MethodGet)
}
