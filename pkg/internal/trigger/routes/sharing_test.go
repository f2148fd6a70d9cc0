package routes

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// cluster has the shared host "fn.corp.com", and the namespaces "a", "b" and "empty".
type cluster struct{}

func (cluster) IsSharedHost(host string) bool { return host == "fn.corp.com" }
func (cluster) IsNamespace(name string) bool  { return name == "a" || name == "b" || name == "empty" }

// tableOf takes routes as "namespace: route", from the oldest.
func tableOf(routes ...string) *Table {
	table := NewTable(cluster{})
	for i, text := range routes {
		namespace, route, _ := strings.Cut(text, ": ")
		t := trigger(text, i, route)
		t.Namespace = namespace
		table.Set(key(text), t)
	}
	return table
}

func TestNamespaceGetsNoRequestOfAnother(t *testing.T) {
	for _, test := range []struct {
		name          string
		routes        []string
		request, want string
	}{
		{"a host serves only its own routes", []string{"a: hooks.com/in", "a: /a/other..."}, "GET hooks.com/a/other/", ""},
		{"so does a wildcard", []string{"a: *.hooks.com/in", "b: /..."}, "GET x.hooks.com/out", ""},
		{"a name does not fall to another namespace's wildcard", []string{"a: x.hooks.com/in", "b: *.hooks.com/..."}, "GET x.hooks.com/out", ""},
		{"but to its own", []string{"a: x.hooks.com/in", "a: *.hooks.com/..."}, "GET x.hooks.com/out", "a: *.hooks.com/..."},
		{"a host that no trigger names has the routes with no host", []string{"a: hooks.com/in", "b: /b..."}, "GET any.com/b", "b: /b..."},
		{"a shared host keeps them though a trigger names it", []string{"a: /a/fe...", "b: fn.corp.com/..."}, "GET fn.corp.com/a/fe/login", "a: /a/fe..."},
		{"and though a wildcard covers it", []string{"a: /hello", "b: *.corp.com/..."}, "GET fn.corp.com/hello", "a: /hello"},
		{"no wildcard answers there", []string{"b: *.corp.com/..."}, "GET fn.corp.com/hello", ""},
		{"a route may name it", []string{"a: /a...", "b: fn.corp.com/b..."}, "GET fn.corp.com/b/x", "b: fn.corp.com/b..."},
		{"a longer path takes nothing", []string{"a: /a/fe...", "b: /a/fe/login..."}, "GET any.com/a/fe/login", "a: /a/fe..."},
		{"however the name is escaped", []string{"b: /..."}, "GET any.com/%61/fe", ""},
		{"or whatever slashes come before it", []string{"b: /..."}, "GET any.com//a/fe", ""},
		{"a namespace with no route still owns its name", []string{"b: /{x}/login"}, "GET fn.corp.com/empty/login", ""},
		{"a segment's owner keeps the paths that it has no route for", []string{"a: /shop/cart", "b: fn.corp.com/..."}, "GET fn.corp.com/shop/pay", ""},
		{"and the methods", []string{"a: GET /shop", "b: /..."}, "PUT any.com/shop", ""},
		{"the root gets the segments that nobody owns", []string{"a: /shop", "b: /..."}, "GET any.com/about", "b: /..."},
		{"and its own namespace's", []string{"b: /shop/cart", "b: /..."}, "GET any.com/shop/pay", "b: /..."},
		{"names of namespaces mean nothing on a host of one's own", []string{"b: b.com/a..."}, "GET b.com/a", "b: b.com/a..."},
	} {
		t.Run(test.name, func(t *testing.T) {
			request := spec(test.request)
			if got := nameOf(tableOf(test.routes...).Match(request.Host, request.Methods[0], request.Path).Trigger); got != test.want {
				t.Errorf("Match() = %q, want %q", got, test.want)
			}
		})
	}
}

func TestSegmentIsFreeOnceItsRoutesHaveGone(t *testing.T) {
	table := tableOf("a: /shop/cart", "a: /shop/pay", "b: /...")
	for _, step := range []struct{ removed, want string }{{"a: /shop/cart", ""}, {"a: /shop/pay", "b: /..."}} {
		table.Set(key(step.removed), nil)
		if got := nameOf(table.Match("any.com", "GET", "/shop/other").Trigger); got != step.want {
			t.Errorf("Without %q, Match() = %q, want %q", step.removed, got, step.want)
		}
	}
}

func TestPreflight(t *testing.T) {
	preflight := http.Header{"Origin": {"https://site"}, "Access-Control-Request-Method": {"POST"}}
	for _, test := range []struct {
		name   string
		routes []string
		header http.Header
		want   string
	}{
		{"goes to the route of the method that it asks about", []string{"a: GET /x", "a: POST /x"}, preflight, "a: POST /x"},
		{"and not to a wider route", []string{"a: /...", "a: POST /x"}, preflight, "a: POST /x"},
		{"unless that names OPTIONS", []string{"a: OPTIONS /...", "a: POST /x"}, preflight, "a: OPTIONS /..."},
		{"reaches no route of another method", []string{"a: PUT /x"}, preflight, ""},
		{"is not just any OPTIONS", []string{"a: POST /x"}, http.Header{"Origin": {"https://site"}}, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := httptest.NewRequest(http.MethodOptions, "/x", nil)
			r.Header = test.header
			if got := nameOf(tableOf(test.routes...).MatchRequest("any.com", "/x", r).Trigger); got != test.want {
				t.Errorf("MatchRequest() = %q, want %q", got, test.want)
			}
		})
	}
}

func TestWildcardsOver(t *testing.T) {
	for host, want := range map[string][]string{"a.b.c": {"*.b.c", "*.c"}, "*.b.c": {"*.c"}, "*.c": nil, "c": nil, "": nil} {
		if diff := cmp.Diff(want, slices.Collect(WildcardsOver(host))); diff != "" {
			t.Errorf("WildcardsOver(%q) (-want, +got):\n%s", host, diff)
		}
	}
}
