package gateway

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	v1 "stoke.dev/stoke/pkg/apis/stoke/v1"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func inFission(sks *v1.ServerlessService) *v1.ServerlessService {
	sks.Spec.Fission = &v1.FissionFunction{Generation: 7}
	return sks
}

func showTarget(w http.ResponseWriter, r *http.Request) { w.Write([]byte(r.RequestURI)) }

func TestFissionPaths(t *testing.T) {
	f := newFixture(t)
	f.set(inFission(function("fn")), f.pod("pod", showTarget))
	f.route("fn", pathOnly("/a/{id}"))
	f.route("fn", v1.HTTPTriggerSpec{Prefix: "/stripped", StripPrefix: true})
	f.route("fn", v1.HTTPTriggerSpec{Prefix: "/kept"})
	for target, want := range map[string]string{
		"/a/1?q=1": "/?q=1", "/a/specialize": "/", "/stripped": "/", "/stripped/b%2Fc?q": "/b%2Fc?q", "/kept/specialize": "/kept/specialize",
	} {
		testutil.Check(t, target, ok(want), f.get(target))
	}
}

func TestStandbyOnlyRefusesLoadPaths(t *testing.T) {
	f, sks := newFixture(t), inFission(function("fn"))
	sks.Spec.Fission.Standby = true
	f.set(sks, f.pod("pod", showTarget))
	f.route("fn", pathOnly("/{name}"))
	testutil.Check(t, "A path", ok("/orders"), f.get("/orders"))
	testutil.Check(t, "A load path", reply{Status: http.StatusForbidden, Error: "load-path"}, f.get("/specialize"))
}

func TestFissionHeaders(t *testing.T) {
	sks := inFission(function("fn", hardLimit(10)))
	forwarder, owner := newPair(t, sks)
	owner.set(sks, owner.pod("pod", func(w http.ResponseWriter, r *http.Request) {
		seen := map[string]string{"Host": strings.Split(r.Host, ":")[0]}
		for name, values := range r.Header {
			if strings.Contains(name, "ission") || name == "Forwarded" || name == "X-Forwarded-Host" {
				seen[name] = strings.Join(values, ",")
			}
		}
		w.Write(testutil.Must(json.Marshal(seen)))
	}))
	for _, f := range []*fixture{forwarder, owner} {
		f.route("fn", pathOnly("/{user_id}/{note}"))
		got, header := f.dial().send("GET /Ada%20L/a%0Ab?q=%2F", "X-Fission-Request-ID: mine", "X-Fission-Other: passed", "Forwarded: host=forged",
			"X-Fission-Function-Name: forged", "X_Fission_Function_Uid: forged", "X-Fission-Params-User-Id: forged")
		var seen map[string]string
		testutil.Check(t, "Unmarshal()", nil, json.Unmarshal([]byte(got.Body), &seen))
		testutil.Check(t, "Headers", map[string]string{
			"Host": "127.0.0.1", "Forwarded": "host=Example.com:8080;", "X-Forwarded-Host": "Example.com:8080",
			"X-Fission-Function-Name": "fn", "X-Fission-Function-Namespace": "team", "X-Fission-Function-Uid": "fn-uid",
			"X-Fission-Function-Resourceversion": "7", "X-Fission-Full-Url": "/Ada%20L/a%0Ab?q=%2F", "X-Fission-Request-Id": "mine",
			"X-Fission-Params-User_id": "Ada L", "X-Fission-Params-Note": "a%0Ab", "X-Fission-Other": "passed",
		}, seen)
		testutil.Check(t, "The reply's ID and component", []string{"mine", ""}, []string{header.Get("X-Fission-Request-ID"), header.Get("X-Fission-Component")})
	}
}

func TestLoadPathsAreRefused(t *testing.T) {
	f := newFixture(t)
	pod := f.pod("pod", showTarget)
	f.set(inFission(function("fn")), pod)
	f.route("fn", v1.HTTPTriggerSpec{Prefix: "/api", StripPrefix: true})
	activator := &fixture{t: t, public: f.activator}
	callActivator := func(name, target string) (reply, http.Header) {
		return activator.dial().sendRaw("POST " + target + " HTTP/1.1\r\nHost: " + name + ".team\r\n\r\n")
	}

	refused := reply{Status: http.StatusForbidden, Error: "load-path"}
	for _, target := range []string{
		"/specialize", "/v2/specialize?a", "/V2/Specialize/", "//v2//specialize", "/v2%2Fspecialize", "/%73pecialize", `/v2\specialize`, "/specialize/more",
		"/v2;a/specialize;b", "/v2/specialize.json", "/v2/specialize%20", "/specialize#a", "/specialize%00", "//host/specialize", "/a/..;/specialize",
	} {
		got, _ := f.dial().send("POST /api" + target)
		testutil.Check(t, "Behind a stripped prefix, "+target, refused, got)
		got, header := callActivator("fn", target)
		testutil.Check(t, "At the activator, "+target, refused, got)
		testutil.Check(t, "The component", "router", header.Get("X-Fission-Component"))
	}
	for _, target := range []string{"/a/../specialize", "/./v2/specialize", "/specialize/..", "/a%2Fb/%2e%2e/specialize", "http://fn.team/specialize"} {
		got, _ := callActivator("fn", target)
		testutil.Check(t, "At the activator, "+target, refused, got)
	}
	for _, target := range []string{"/", "/v2", "/specialized", "/a/specialize", "/v2/a/specialize", "/?specialize", "/a/../b"} {
		got, _ := callActivator("fn", target)
		testutil.Check(t, target, ok(target), got)
	}

	f.set(function("other"), pod)
	got, _ := callActivator("other", "/specialize")
	testutil.Check(t, "On another runtime", ok("/specialize"), got)
}

func TestFissionServiceThatLostItsOwnerStillAnswers(t *testing.T) {
	f := newFixture(t)
	pod, orphan := f.namedPod("pod"), inFission(function("fn"))
	f.expose(inFission(function("fn")), pod)
	orphan.OwnerReferences = nil
	f.set(orphan, pod)
	testutil.Check(t, "Reply", ok("pod"), f.get("/"))
}
