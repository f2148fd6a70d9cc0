package routes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
)

// spec reads "[METHOD...] [host]/path". A prefix ends in "...", or in "...!" if it is stripped.
func spec(text string) *v1.HTTPTriggerSpec {
	fields := strings.Fields(text)
	host, path, _ := strings.Cut(fields[len(fields)-1], "/")
	s := &v1.HTTPTriggerSpec{Host: host, Methods: fields[:len(fields)-1]}
	path, s.StripPrefix = strings.CutSuffix("/"+path, "!")
	if prefix, isPrefix := strings.CutSuffix(path, "..."); isPrefix {
		s.Prefix = prefix
	} else {
		s.Path = path
	}
	return s
}

func trigger(name string, created int, route string) *v1.HTTPTrigger {
	return &v1.HTTPTrigger{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(time.Unix(int64(created), 0))},
		Status:     v1.HTTPTriggerStatus{Route: spec(route)},
	}
}

func key(name string) types.NamespacedName { return types.NamespacedName{Name: name} }

func nameOf(t *v1.HTTPTrigger) string {
	if t == nil {
		return ""
	}
	return t.Name
}

func TestMatchingOrder(t *testing.T) {
	// All match the request. Each is younger than the next, so age explains no win.
	order := []string{
		"api.eu.example.com/...",
		"*.eu.example.com/...",
		"*.example.com/a/b",
		"*.example.com/...",
		"/a/b", "/a/b...", "/a/{y}", "/a...", "/{x}/b", "/{x}/{y}", "/...",
	}
	table := NewTable(NoSharing{})
	for i, route := range order {
		table.Set(key(route), trigger(route, len(order)-i, route))
	}
	for _, want := range append(order, "") {
		if got := nameOf(table.Match("api.eu.example.com", "GET", "/a/b").Trigger); got != want {
			t.Fatalf("Match() = %q, want %q", got, want)
		}
		table.Set(key(want), nil)
	}
}

func TestLongHostCostsNoMoreThanAValidOne(t *testing.T) {
	table, longest := NewTable(NoSharing{}), strings.Repeat("b.", 126)+"c"
	table.Set(key("wild"), trigger("wild", 0, "*."+longest+"/..."))
	host := strings.Repeat("a.", 10_000) + longest
	var got Match
	if allocations := testing.AllocsPerRun(1, func() { got = table.Match(host, "GET", "/") }); allocations > 200 || nameOf(got.Trigger) != "wild" {
		t.Errorf("Match() = %q, with %v allocations", nameOf(got.Trigger), allocations)
	}
}

func TestMatch(t *testing.T) {
	type outcome struct {
		Route, Path string
		Parameters  map[string]string
		Allowed     []string
	}
	for _, test := range []struct {
		name    string
		routes  []string // from the oldest
		request string
		want    outcome
	}{
		{"the older wins", []string{"/{z}", "/{a}"}, "GET /1", outcome{"/{z}", "/1", map[string]string{"z": "1"}, nil}},
		{"parameters stay escaped", []string{"/{a}/x/{b}"}, "GET /1%2F2/x/%20", outcome{"/{a}/x/{b}", "/1%2F2/x/%20", map[string]string{"a": "1%2F2", "b": "%20"}, nil}},
		{"a parameter is not empty", []string{"/a/{b}"}, "GET /a/", outcome{}},
		{"text matches however it is escaped", []string{"/a%20b"}, "GET /%61%20b", outcome{Route: "/a%20b", Path: "/%61%20b"}},
		{"an escaped slash does not divide", []string{"/a/b", "/a..."}, "GET /a%2Fb", outcome{}},
		{"a path's last slash counts", []string{"/a"}, "GET /a/", outcome{}},
		{"a prefix's does not", []string{"/a/..."}, "GET /a", outcome{Route: "/a/...", Path: "/a"}},
		{"a prefix is whole segments", []string{"/api..."}, "GET /apiary", outcome{}},
		{"a stripped prefix", []string{"/api...!"}, "GET /%61pi/a%2Fb/", outcome{Route: "/api...!", Path: "/a%2Fb/"}},
		{"stripped to nothing", []string{"/api...!"}, "GET /api", outcome{Route: "/api...!", Path: "/"}},
		{"a wildcard needs a label", []string{"*.example.com/"}, "GET example.com/", outcome{}},
		{"a wildcard is whole labels", []string{"*.example.com/"}, "GET a.myexample.com/", outcome{}},
		{"GET allows HEAD", []string{"GET /"}, "HEAD /", outcome{Route: "GET /", Path: "/"}},
		{"another method falls through", []string{"GET a.com/a", "a.com/..."}, "PUT a.com/a", outcome{Route: "a.com/...", Path: "/a"}},
		{"all that would be allowed", []string{"PUT GET a.com/a", "DELETE a.com/...", "PATCH a.com/b"}, "POST a.com/a", outcome{Allowed: []string{"DELETE", "GET", "HEAD", "PUT"}}},
	} {
		t.Run(test.name, func(t *testing.T) {
			table := NewTable(NoSharing{})
			for i, route := range slices.Backward(test.routes) {
				table.Set(key(route), trigger(route, i, route))
			}
			request := spec(test.request)
			got := table.Match(request.Host, request.Methods[0], request.Path)
			if diff := cmp.Diff(test.want, outcome{nameOf(got.Trigger), got.Path, got.Parameters, got.Allowed}); diff != "" {
				t.Error("Match() (-want, +got):", diff)
			}
		})
	}
}

// rank is the naive matcher. Of the routes that match a request, the one of the lowest rank wins.
func rank(t *v1.HTTPTrigger, host, method, path string) (rank []int, matches bool) {
	route := t.Status.Route
	switch {
	case len(route.Methods) > 0 && !slices.Contains(route.Methods, method):
		return nil, false
	case route.Host == host:
		rank = []int{-1000}
	case route.Host == "" || route.Host[0] == '*' && strings.HasSuffix(host, route.Host[1:]):
		rank = []int{-len(route.Host)}
	default:
		return nil, false
	}
	const text, parameter, end, anything = 0, 1, 2, 3
	pattern, parts := strings.Split(route.Path+strings.TrimSuffix(route.Prefix, "/"), "/"), strings.Split(path, "/")
	if len(pattern) > len(parts) || route.Path != "" && len(pattern) < len(parts) {
		return nil, false
	}
	for i, want := range pattern {
		switch {
		case want == parts[i]:
			rank = append(rank, text)
		case want == "{p}" && parts[i] != "":
			rank = append(rank, parameter)
		default:
			return nil, false
		}
	}
	if route.Path != "" {
		return append(rank, end, t.CreationTimestamp.Second()), true
	}
	return append(rank, anything, t.CreationTimestamp.Second()), true
}

func TestTableAgreesWithANaiveMatcher(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	pathOf := func(segments ...string) (path string) {
		for range 1 + random.IntN(3) {
			path += "/" + oneOf(segments...)
		}
		return path
	}

	table, triggers, hits := NewTable(NoSharing{}), make([]*v1.HTTPTrigger, 26), 0
	for step := range 2000 {
		i := random.IntN(len(triggers))
		name := string(rune('a' + i))
		route := oneOf("", "GET ", "GET PUT ") + oneOf("", "a.b.c", "*.b.c", "*.c") + pathOf("a", "b", "{p}", "") + oneOf("", "...")
		switch triggers[i] = trigger(name, random.IntN(3), route); random.IntN(8) {
		case 0:
			triggers[i] = nil
		case 1:
			triggers[i].Status.Route = nil
		}
		table.Set(key(name), triggers[i])

		for range 5 {
			host, method, path := oneOf("a.b.c", "x.b.c", "b.c", "c"), oneOf("GET", "PUT", "POST"), pathOf("a", "b", "x", "")
			var want string
			var best []int
			inForce := slices.DeleteFunc(slices.Clone(triggers), func(t *v1.HTTPTrigger) bool { return t == nil || t.Status.Route == nil })
			isNamed := slices.ContainsFunc(inForce, func(t *v1.HTTPTrigger) bool {
				named := t.Status.Route.Host
				return named == host || strings.HasPrefix(named, "*") && strings.HasSuffix(host, named[1:])
			})
			for _, candidate := range inForce {
				if isNamed && candidate.Status.Route.Host == "" {
					continue
				}
				if r, matches := rank(candidate, host, method, path); matches && (best == nil || slices.Compare(r, best) < 0) {
					want, best = candidate.Name, r
					hits++
				}
			}
			if got := nameOf(table.Match(host, method, path).Trigger); got != want {
				t.Fatalf("At step %d, %s %s%s matched %q, want %q", step, method, host, path, got, want)
			}
		}
	}
	if hits < 1000 {
		t.Errorf("Only %d matches were compared", hits)
	}

	for i := range triggers {
		table.Set(key(fmt.Sprintf("%c", 'a'+i)), nil)
	}
	if len(table.hosts)+len(table.routes) > 0 {
		t.Errorf("An emptied table still holds %d hosts and %d routes", len(table.hosts), len(table.routes))
	}
}

func TestCompetition(t *testing.T) {
	for _, test := range []struct {
		a, b string
		want bool
	}{
		{"/a/{x}", "/a/{y}", true},
		{"/a...", "/a/...!", true},
		{"/a", "/%61", true},
		{"GET /a", "/a", true},
		{"GET /a", "HEAD /a", true},
		{"GET PUT /a", "PUT /a", true},
		{"GET /a", "PUT /a", false},
		{"/a", "/a/", false},
		{"/a", "/a...", false},
		{"/a/b", "/a%2Fb", false},
		{"/{x}", "/%7B%7D", false},
		{"a.com/a", "/a", false},
	} {
		a, b := spec(test.a), spec(test.b)
		if got := Shape(a) == Shape(b) && SharesMethods(a, b); got != test.want || SharesMethods(a, b) != SharesMethods(b, a) {
			t.Errorf("%q and %q compete = %t, want %t either way round", test.a, test.b, got, test.want)
		}
	}
}
