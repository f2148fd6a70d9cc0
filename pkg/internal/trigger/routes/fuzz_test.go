package routes

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// FuzzMatch checks the Table against a naive comparison, for any pattern that the webhook admits and any path that net/http
// accepts.
func FuzzMatch(f *testing.F) {
	for _, pattern := range []string{"/", "/a", "/a/", "/a/{x}", "/{x}/b/{y}", "/a%2Fb", "/%7Bx%7D", "/é", "/a%20b/"} {
		for _, path := range []string{"/", "/a", "/a/", "/a//b", "/%61/b/c", "/a%2fb", "/{x}", "/%C3%A9", "/a b/c"} {
			f.Add(pattern, path, false)
			f.Add(pattern, path, true)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, path string, isPrefix bool) {
		trigger := &v1.HTTPTrigger{Spec: v1.HTTPTriggerSpec{Path: pattern, Targets: []v1.WeightedTarget{{Target: v1.Target{Name: "fn"}}}}}
		trigger.Name, trigger.Status.Route = "route", &trigger.Spec
		if isPrefix {
			trigger.Spec.Path, trigger.Spec.Prefix, trigger.Spec.StripPrefix = "", pattern, true
		}
		if _, err := url.PathUnescape(path); err != nil || !strings.HasPrefix(path, "/") || trigger.Validate(t.Context()) != nil {
			return
		}
		table := NewTable(NoSharing{})
		table.Set(key(trigger.Name), trigger)
		got := table.Match("example.com", http.MethodGet, path)

		if isPrefix {
			pattern = strings.TrimSuffix(pattern, "/")
		}
		wanted, given := strings.Split(pattern, "/"), strings.Split(path, "/")
		compared := given
		if isPrefix {
			compared = given[:min(len(given), len(wanted))]
		}
		matches := slices.EqualFunc(wanted, compared, func(want, have string) bool {
			if strings.HasPrefix(want, "{") {
				return have != ""
			}
			return unescape(want) == unescape(have)
		})
		if matches != (got.Trigger != nil) {
			t.Fatalf("Match() = %+v, want a match to be %t", got, matches)
		}
		if matches {
			for i, want := range wanted {
				if name := strings.Trim(want, "{}"); name != want && got.Parameters[name] != given[i] {
					t.Errorf("The parameter %s is %q, want %q", name, got.Parameters[name], given[i])
				}
			}
			if isPrefix {
				path = "/" + strings.Join(given[len(wanted):], "/")
			}
			if got.Path != path {
				t.Errorf("The function sees %q, want %q", got.Path, path)
			}
		}
		if table.Set(key(trigger.Name), nil); len(table.hosts) > 0 {
			t.Error("The emptied table still holds a host")
		}
	})
}
