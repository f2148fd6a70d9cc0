package local

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/cli/internal/manifest"
	"stoke.dev/stoke/pkg/internal/trigger/routes"
)

// router finds the function of a request, with the gateway's own table of routes.
type router struct {
	table   *routes.Table
	runners map[string]*runner
	// notFound is the reply to a request that matches no route.
	notFound string
}

func defaultRoute(name string) v1.HTTPTriggerSpec {
	return manifest.DefaultRoute(metav1.NamespaceDefault, name)
}

// newRouter gives a lone function its routes, or else every path. It gives each of several functions its default route, and
// every path of a host with its name.
func newRouter(runners []*runner, given []v1.HTTPTriggerSpec) *router {
	r := &router{table: routes.NewTable(routes.NoSharing{}), runners: map[string]*runner{}, notFound: "No --route matches this path."}
	if len(runners) == 1 {
		var specs []v1.HTTPTriggerSpec
		for _, spec := range given {
			// Whatever host a route has on a cluster, here it is this machine.
			spec.Host = ""
			specs = append(specs, spec)
		}
		if len(specs) == 0 {
			specs = withAsync(runners[0], v1.HTTPTriggerSpec{Prefix: "/"})
		}
		r.add(runners[0], specs)
		return r
	}
	r.notFound = "No function has this path. These are served:"
	for _, each := range runners {
		// Browsers cannot set a Host header, but they send every name below localhost to this machine.
		specs := []v1.HTTPTriggerSpec{defaultRoute(each.Name), {Host: each.Name + ".localhost", Prefix: "/"}}
		if each.Name != "localhost" {
			specs = append(specs, v1.HTTPTriggerSpec{Host: each.Name, Prefix: "/"})
		}
		r.add(each, withAsync(each, specs...))
		r.notFound += "\n" + specs[0].Prefix
	}
	return r
}

// withAsync is for the routes that stand in both for a function's own routes and for calls by name.
func withAsync(function *runner, specs ...v1.HTTPTriggerSpec) []v1.HTTPTriggerSpec {
	for i := range specs {
		specs[i].Async = cmp.Or(function.Async, v1.AsyncOnRequest)
	}
	return specs
}

func (r *router) add(to *runner, specs []v1.HTTPTriggerSpec) {
	r.runners[to.Name] = to
	for _, trigger := range manifest.HTTPTriggers(to.Name, specs) {
		trigger.Status.Route = &trigger.Spec
		// The function's name is part of the key, because a function may have the name of another function's trigger.
		r.table.Set(types.NamespacedName{Name: to.Name + "/" + trigger.Name}, trigger)
	}
}

// route returns the function of a request. If there is none, it writes the reply and returns nil.
func (r *router) route(w http.ResponseWriter, request *http.Request) (*runner, *routes.Match) {
	path := routes.PathOf(request)
	if !routes.IsRoutable(path) {
		http.Error(w, "The path must start with / and have no . or .. segment.", http.StatusBadRequest)
		return nil, nil
	}
	host := strings.ToLower((&url.URL{Host: request.Host}).Hostname())
	switch match := r.table.MatchRequest(host, path, request); {
	case len(match.Allowed) > 0:
		w.Header().Set("Allow", strings.Join(match.Allowed, ", "))
		http.Error(w, "No --route on this path takes this method.", http.StatusMethodNotAllowed)
	case match.Trigger == nil:
		http.Error(w, r.notFound, http.StatusNotFound)
	default:
		return r.runners[match.Trigger.Spec.Targets[0].Name], &match
	}
	return nil, nil
}
